//! The flags by which `pub` and `request` write headers, a subject and a target around a payload.

use rootcast::{Content, Value};
use rootcast_gateway::labels::{headers, labelled, parse_header};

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
        let headers = headers(self.headers).map_err(Failure::Usage)?;
        let content = labelled(headers, self.subject, self.target);
        content.check()?;
        Ok(Some(content).filter(|content| *content != Content::default()))
    }
}
