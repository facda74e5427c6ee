//! A constraint's text as words, numbers, strings and symbols.

use winnow::{
    Parser,
    combinator::{alt, opt, preceded},
    error::EmptyError,
    token::{any, one_of, take_while},
};

type Lexed<T> = winnow::Result<T, EmptyError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ConstraintToken<'a> {
    Word(&'a str),
    /// Without a sign.
    Number(&'a str),
    Text(String),
    Symbol(&'a str),
    /// Reported only when the parser gets to it, so that the error is about the first mistake.
    Malformed(&'static str),
    End,
}

/// Each with its offset in bytes. The last is `End` or `Malformed`.
pub(super) fn tokens(text: &str) -> Vec<(usize, ConstraintToken<'_>)> {
    let (mut rest, mut tokens) = (text, Vec::new());
    loop {
        rest = rest.trim_start_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
        let mut offset = text.len() - rest.len();
        let token = match rest.starts_with(['"', '\'']) {
            true => {
                string(&mut rest).map_or_else(ConstraintToken::Malformed, ConstraintToken::Text)
            }
            false => unquoted(&mut rest).unwrap_or(ConstraintToken::End),
        };
        if let ConstraintToken::Malformed(_) = token {
            offset = text.len() - rest.len();
        }
        let is_last = matches!(token, ConstraintToken::End | ConstraintToken::Malformed(_));
        tokens.push((offset, token));
        if is_last {
            return tokens;
        }
    }
}

/// Fails only at the end: any other character is a symbol, for the parser to complain about.
fn unquoted<'a>(input: &mut &'a str) -> Lexed<ConstraintToken<'a>> {
    let digits = || take_while(1.., '0'..='9');
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digits());
    let number = (digits(), opt(('.', digits())), opt(exponent)).take();
    let word = take_while(1.., |it: char| it.is_alphanumeric() || it == '_');
    let pair = alt(("==", "!=", "<=", ">=", "<>", "&&", "||"));
    let symbol = alt((pair, any.take()));
    alt((
        number.map(ConstraintToken::Number),
        word.map(ConstraintToken::Word),
        symbol.map(ConstraintToken::Symbol),
    ))
    .parse_next(input)
}

/// On failure the input is left at the mistake.
fn string(input: &mut &str) -> Result<String, &'static str> {
    let (start, mut text) = (*input, String::new());
    let next = |input: &mut &str| any::<_, EmptyError>.parse_next(input).ok();
    let quote = next(input);
    loop {
        let here = *input;
        match next(input) {
            Some('\\') => match escape(input) {
                Ok(escaped) => text.push(escaped),
                Err(EmptyError) => {
                    *input = here;
                    return Err(r#"expected an escape: \" \' \\ \/ \b \f \n \r \t or \uXXXX"#);
                }
            },
            found @ Some(_) if found == quote => return Ok(text),
            Some(plain) => text.push(plain),
            None => {
                *input = start;
                return Err("this string has no closing quote");
            }
        }
    }
}

fn escape(input: &mut &str) -> Lexed<char> {
    let simple = any.verify_map(|letter| match letter {
        '"' | '\'' | '\\' | '/' => Some(letter),
        'b' => Some('\u{8}'),
        'f' => Some('\u{c}'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        _ => None,
    });
    let single = unit.verify_map(|unit| char::from_u32(unit.into()));
    let pair = (unit, preceded('\\', unit))
        .verify_map(|(high, low)| char::decode_utf16([high, low]).next()?.ok());
    alt((simple, single, pair)).parse_next(input)
}

/// A UTF-16 code unit.
fn unit(input: &mut &str) -> Lexed<u16> {
    preceded('u', take_while(4, |it: char| it.is_ascii_hexdigit()))
        .verify_map(|digits| u16::from_str_radix(digits, 16).ok())
        .parse_next(input)
}
