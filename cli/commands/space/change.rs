//! `space write`, `update` and `delete`. A signal does not cut a call short, as its outcome would be
//! unknown.

use super::{
    Halt, Visit,
    args::{Query, Update, Write},
    text,
};
use crate::failure::Failure;

pub async fn write(args: Write, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let tuple = text::tuple(&args.tuple, args.ttl, visit.stop).await?;
    let id = visit.open(&args.target).await?.write(&tuple).await?;
    visit.report("id", id);
    Ok(())
}

pub async fn update(args: Update, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let (id, tuple) = (args.id, text::tuple(&args.tuple, args.ttl, visit.stop).await?);
    match visit.open(&args.target).await?.update(id, &tuple).await? {
        true => Ok(()),
        false => Err(Failure::Nobody(format!("no tuple has the id {id}")).into()),
    }
}

pub async fn delete(args: Query, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let template = text::parse(&args.template, visit.stop).await?;
    let count = visit.open(&args.target).await?.delete_all(&template).await?;
    visit.print(count);
    Ok(())
}
