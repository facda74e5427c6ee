//! The tuples and templates of the command line, which are checked before joining.

use std::{io, str::FromStr, time::Duration};

use rootcast_space::{Error, Template, Tuple};

use super::args::FindArgs;
use crate::{
    context::{CommandResult, unless_stopped},
    failure::Failure,
    input::blocking,
    stop::Stop,
};

/// Room for the largest tuple with each of its bytes escaped.
pub const MAX_TEXT: u64 = 8 << 20;

/// `-` stands for all of standard input.
pub async fn parse<T: FromStr<Err = Error>>(argument: &str, stop: &Stop) -> CommandResult<T> {
    match argument {
        "-" => Ok(unless_stopped(stop, blocking(standard_input)).await?.parse()?),
        _ => Ok(argument.parse()?),
    }
}

pub async fn tuple(argument: &str, ttl: Option<Duration>, stop: &Stop) -> CommandResult<Tuple> {
    let tuple = ttl.into_iter().fold(parse(argument, stop).await?, Tuple::with_ttl);
    tuple.check()?;
    Ok(tuple)
}

pub async fn template(args: &FindArgs, stop: &Stop) -> CommandResult<Template> {
    let template: Template = parse(&args.query.template, stop).await?;
    Ok(if args.first || args.all { template.first() } else { template })
}

fn standard_input() -> Result<String, Failure> {
    rootcast_text::read(io::stdin(), MAX_TEXT)
        .map_err(|error| Failure::Usage(format!("cannot read standard input: {error}")))
}
