//! Slow links and slow readers, with the default settings. These mostly wait too, but move too much
//! data to run beside the other tests that do.

mod far;
mod narrow;
mod readers;
