//! The store's tests. Most run whole replicas in a [simulation](crate::simulation).

// What the tests are made of.
mod registers;

mod caller;
mod history;

// The tests.
mod cases;
mod on_nodes;
mod seeded;
mod storage_suite;
mod transaction_keys;
