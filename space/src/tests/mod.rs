//! Spaces on a simulated store. Workloads record what they are told in a history, which is then checked.

mod caller;
mod history;

mod checks;
mod workloads;

mod seeded;
mod wrong_histories;
