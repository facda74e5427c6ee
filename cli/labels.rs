//! What `pub` and `request` write around a payload: headers, a subject and a target.
//!
//! The form of a header decides its type, and its value never does: `zip:01234` and `zip:12345` are
//! both strings.

use rootcast::{Content, Headers, Value};

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Labels {
    /// A header that is a string, or as KEY:=JSON one of any type, such as size:=7; repeatable
    #[arg(short = 'H', long = "header", value_name = "KEY:VALUE", value_parser = parse_header)]
    headers: Vec<(String, Value)>,
    /// Whom the message is about, for filters to test
    #[arg(long)]
    subject: Option<String>,
    /// Whom the message is for, for filters to test
    #[arg(long)]
    target: Option<String>,
}

impl Labels {
    /// They go on an empty body, and are within the limits. `None` if there are none.
    pub fn into_content(self) -> Result<Option<Content>, Failure> {
        let mut headers = Headers::new();
        for (key, value) in self.headers {
            if headers.insert(&key, value).is_some() {
                return Err(Failure::Usage(format!("the header {key:?} is given twice")));
            }
        }
        let content = Content::default().with_headers(headers);
        let content = self.subject.into_iter().fold(content, Content::with_subject);
        let content = self.target.into_iter().fold(content, Content::with_target);
        content.check()?;
        Ok(Some(content).filter(|content| *content != Content::default()))
    }
}

fn parse_header(text: &str) -> Result<(String, Value), String> {
    let parts = text.split_once(':').map(|(key, value)| (key.trim(), value));
    let (key, value) =
        parts.filter(|(key, _)| !key.is_empty()).ok_or("it must be KEY:VALUE or KEY:=JSON")?;
    let value = match value.strip_prefix('=') {
        Some(json) => serde_json::from_str(json).map_err(|error| format!("bad JSON: {error}"))?,
        None => value.trim_start().into(),
    };
    Ok((key.into(), value))
}
