//! Tests of the wire format, which cover the types of every layer.

mod batches;
mod limits;
mod recorded;
mod streams;
