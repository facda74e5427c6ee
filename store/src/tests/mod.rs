mod registers;

mod on_nodes;
mod storage_suite;
