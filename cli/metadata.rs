//! The flags by which `pub` and `request` set a message's headers, subject and target.

use rootcast::{Content, Value};
use rootcast_formats::metadata::{empty_content, headers, parse_header};

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct MetadataFlags {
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

impl MetadataFlags {
    /// Content with this metadata and an empty payload, checked against the limits. `None` if no
    /// flag was given.
    pub fn into_content(self) -> Result<Option<Content>, Failure> {
        let headers = headers(self.headers).map_err(Failure::Usage)?;
        let content = empty_content(headers, self.subject, self.target);
        content.check()?;
        Ok(Some(content).filter(|content| *content != Content::default()))
    }
}
