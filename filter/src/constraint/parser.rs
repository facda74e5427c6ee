//! From tokens to an expression, with one function for each level of precedence, loosest first.
//!
//! It never goes back, so an error is at the first token that cannot be right. Every cycle of calls
//! passes through `nested`, which bounds the recursion.

use rootcast_base::excerpt;

use super::{
    Comparison, ConstraintError, Expression, MAX_BYTES, MAX_DEPTH,
    glob::Glob,
    tokens::{ConstraintToken, tokens},
    too_deep,
};
use crate::{
    datum::Datum,
    field::{FieldPath, FieldRoot, PathStep},
    number::Operator,
};

type ParseResult<T = Expression> = Result<T, ConstraintError>;

const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];
const SUMS: [(&str, Operator); 2] = [("+", Operator::Add), ("-", Operator::Subtract)];
const PRODUCTS: [(&str, Operator); 2] = [("*", Operator::Multiply), ("/", Operator::Divide)];
const KEYWORDS: [&str; 9] = ["and", "or", "not", "in", "like", "exists", "true", "false", "null"];

pub(super) fn constraint(text: &str) -> ParseResult {
    let mut parser = ConstraintParser::new(text)?;
    let expression = parser.or()?;
    parser.end("an operator or the end")?;
    parser.condition(expression)
}

pub(super) fn field(text: &str) -> ParseResult<FieldPath> {
    let mut parser = ConstraintParser::new(text)?;
    let field = parser.field("a field")?;
    parser.end("the end of the field")?;
    Ok(field)
}

struct ConstraintParser<'a> {
    text: &'a str,
    tokens: Vec<(usize, ConstraintToken<'a>)>,
    /// Never past the last token, which nothing takes.
    next: usize,
    depth: usize,
}

impl<'a> ConstraintParser<'a> {
    fn new(text: &'a str) -> ParseResult<Self> {
        if text.len() > MAX_BYTES {
            let reason = format!("a constraint may be at most {} KiB long", MAX_BYTES >> 10);
            return Err(ConstraintError::at(text, MAX_BYTES, reason));
        }
        Ok(Self { text, tokens: tokens(text), next: 0, depth: 0 })
    }

    fn or(&mut self) -> ParseResult {
        self.junction("or", Self::and, Expression::Or)
    }

    fn and(&mut self) -> ParseResult {
        self.junction("and", Self::not, Expression::And)
    }

    fn junction(
        &mut self,
        word: &str,
        term: fn(&mut Self) -> ParseResult,
        join: fn(Box<[Expression]>) -> Expression,
    ) -> ParseResult {
        let first = term(self)?;
        if !self.is_at(word) {
            return Ok(first);
        }
        let mut terms = vec![self.condition(first)?];
        while self.take(word) {
            let next = term(self)?;
            terms.push(self.condition(next)?);
        }
        Ok(join(terms.into()))
    }

    fn not(&mut self) -> ParseResult {
        if !self.is_at("not") {
            return self.comparison();
        }
        let inner = self.nested(Self::not)?;
        Ok(Expression::Not(self.condition(inner)?.into()))
    }

    fn comparison(&mut self) -> ParseResult {
        if self.take("exists") {
            let is_bracketed = self.take("(");
            let field = self.field("a field")?;
            if is_bracketed {
                self.expect(")", "`)`")?;
            }
            return Ok(Expression::Exists(field));
        }
        let left = self.sum()?;
        if let Some(comparison) = self.take_one_of(&COMPARISONS) {
            return Ok(Expression::Compare(comparison, [left, self.sum()?].into()));
        }
        let is_negated = self.take("not");
        let test = if self.take("in") {
            let list = match self.is_at("[") {
                true => Expression::Literal(self.nested(Self::list)?),
                false => Expression::Field(self.field("a list in `[ ]` or a field")?),
            };
            Expression::In([left, list].into())
        } else if self.take("like") {
            let ConstraintToken::Text(glob) = self.peek() else {
                return Err(self.expected("a string"));
            };
            let glob = Glob::new(glob);
            self.next += 1;
            Expression::Like(left.into(), glob)
        } else if is_negated {
            return Err(self.expected("`in` or `like`"));
        } else {
            left
        };
        Ok(if is_negated { Expression::Not(test.into()) } else { test })
    }

    fn sum(&mut self) -> ParseResult {
        self.chain(&SUMS, Self::product)
    }

    fn product(&mut self) -> ParseResult {
        self.chain(&PRODUCTS, Self::operand)
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: fn(&mut Self) -> ParseResult,
    ) -> ParseResult {
        let (first, mut rest) = (operand(self)?, Vec::new());
        while let Some(operator) = self.take_one_of(operators) {
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Arithmetic(first.into(), rest.into()) })
    }

    fn operand(&mut self) -> ParseResult {
        if let Some(literal) = self.literal()? {
            Ok(Expression::Literal(literal))
        } else if self.is_at("-") {
            let zero = Expression::Literal(Datum::Int(0));
            let negated = [(Operator::Subtract, self.nested(Self::operand)?)];
            Ok(Expression::Arithmetic(zero.into(), negated.into()))
        } else if self.is_at("(") {
            let inner = self.nested(Self::or)?;
            self.expect(")", "an operator or `)`")?;
            Ok(inner)
        } else {
            self.field("a field or a value").map(Expression::Field)
        }
    }

    /// `None`, with nothing taken, if no literal starts here.
    fn literal(&mut self) -> ParseResult<Option<Datum<'static>>> {
        let after = self.tokens.get(self.next + 1).map(|(_, token)| token);
        let number =
            |text: &str| Datum::number(text).ok_or_else(|| self.error("this number is too large"));
        let (literal, length) = match (self.peek(), after) {
            (ConstraintToken::Symbol("["), _) => return self.nested(Self::list).map(Some),
            (ConstraintToken::Symbol("-"), Some(ConstraintToken::Number(digits))) => {
                (number(&format!("-{digits}"))?, 2)
            }
            (ConstraintToken::Number(digits), _) => (number(digits)?, 1),
            (ConstraintToken::Text(text), _) => (Datum::Text(text.clone().into()), 1),
            _ if self.is_at("true") => (Datum::Bool(true), 1),
            _ if self.is_at("false") => (Datum::Bool(false), 1),
            _ if self.is_at("null") => (Datum::Null, 1),
            _ => return Ok(None),
        };
        self.next += length;
        Ok(Some(literal))
    }

    /// What follows a `[`.
    fn list(&mut self) -> ParseResult<Datum<'static>> {
        let mut items = Vec::new();
        while !self.take("]") {
            if !items.is_empty() {
                self.expect(",", "`,` or `]`")?;
            }
            let item = self.literal()?;
            items.push(item.ok_or_else(|| self.expected("a literal value"))?);
        }
        Ok(Datum::List(items.into()))
    }

    fn field(&mut self, wanted: &str) -> ParseResult<FieldPath> {
        let root = match *self.peek() {
            ConstraintToken::Word(name) if !KEYWORDS.iter().any(|word| self.is_at(word)) => {
                FieldRoot::named(name).ok_or_else(|| self.unknown_field(name))?
            }
            _ => return Err(self.expected(wanted)),
        };
        self.next += 1;
        let mut steps = Vec::new();
        while self.is_at(".") || self.is_at("[") {
            if root.is_text() {
                return Err(self.error("only `headers` and `body` have parts; this is a string"));
            }
            steps.push(self.step()?);
        }
        Ok(FieldPath { root, steps: steps.into() })
    }

    fn step(&mut self) -> ParseResult<PathStep> {
        if self.take(".") {
            let ConstraintToken::Word(name) = *self.peek() else {
                return Err(self.expected(r#"a name (or, with no dot, `[0]` or `["odd key"]`)"#));
            };
            self.next += 1;
            return Ok(PathStep::Name(name.into()));
        }
        self.expect("[", "`[`")?;
        let step = match self.peek() {
            ConstraintToken::Text(name) => Some(PathStep::Name(name.as_str().into())),
            ConstraintToken::Number(digits) => digits.parse().ok().map(PathStep::Index),
            _ => None,
        };
        let step = step.ok_or_else(|| self.expected("an index from 0 or a quoted key"))?;
        self.next += 1;
        self.expect("]", "`]`")?;
        Ok(step)
    }

    /// Takes the token that opens a level, and reads what is in it.
    fn nested<T>(&mut self, inner: fn(&mut Self) -> ParseResult<T>) -> ParseResult<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.error(too_deep()));
        }
        self.next += 1;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    /// Refuses what was just read if it could never be true or false.
    fn condition(&self, expression: Expression) -> ParseResult {
        match expression.may_be_condition() {
            true => Ok(expression),
            false => Err(self.expected("a comparison such as `==`, `in` or `like`")),
        }
    }

    fn peek(&self) -> &ConstraintToken<'a> {
        &self.tokens[self.next].1
    }

    fn is_at(&self, wanted: &str) -> bool {
        matches!(self.peek(), ConstraintToken::Word(it) | ConstraintToken::Symbol(it) if it.eq_ignore_ascii_case(wanted))
    }

    fn take(&mut self, wanted: &str) -> bool {
        let is_there = self.is_at(wanted);
        self.next += usize::from(is_there);
        is_there
    }

    fn take_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(symbol, _)| self.take(symbol)).map(|(_, meaning)| *meaning)
    }

    fn expect(&mut self, symbol: &str, wanted: &str) -> ParseResult<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.expected(wanted)) }
    }

    fn end(&self, wanted: &str) -> ParseResult<()> {
        if *self.peek() == ConstraintToken::End { Ok(()) } else { Err(self.expected(wanted)) }
    }

    fn error(&self, reason: impl Into<String>) -> ConstraintError {
        ConstraintError::at(self.text, self.tokens[self.next].0, reason)
    }

    fn expected(&self, wanted: &str) -> ConstraintError {
        let found = match *self.peek() {
            ConstraintToken::Malformed(reason) => return self.error(reason),
            ConstraintToken::End => "the end".into(),
            ConstraintToken::Text(_) => "a string".into(),
            ConstraintToken::Symbol(it) if it.contains(char::is_control) => format!("{it:?}"),
            ConstraintToken::Word(it)
            | ConstraintToken::Number(it)
            | ConstraintToken::Symbol(it) => format!("`{}`", excerpt(it)),
        };
        let hint = match self.peek() {
            ConstraintToken::Symbol("=") => "; equality is written `==`",
            ConstraintToken::Symbol("<>") => "; write `!=`",
            ConstraintToken::Symbol("&&" | "&") => "; write `and`",
            ConstraintToken::Symbol("||" | "|") => "; write `or`",
            ConstraintToken::Symbol("!") => "; write `not`",
            ConstraintToken::Symbol("“" | "”" | "‘" | "’" | "`") => {
                "; a string goes in plain quotes"
            }
            _ => "",
        };
        self.error(format!("expected {wanted}, found {found}{hint}"))
    }

    fn unknown_field(&self, name: &str) -> ConstraintError {
        let (before, shown) = (&self.text[..self.tokens[self.next].0], excerpt(name).to_string());
        let hint = if before.strip_suffix('-').is_some_and(|it| it.ends_with(char::is_alphanumeric))
        {
            r#"a name with `-` in it is written as in `headers["content-type"]`"#.into()
        } else if shown != name {
            "a string goes in quotes".into()
        } else {
            format!(r#"did you mean `headers.{name}`, `body.{name}` or the string "{name}"?"#)
        };
        self.error(format!(
            "unknown field `{shown}`: expected topic, publisher, subject, target, headers or body; {hint}"
        ))
    }
}
