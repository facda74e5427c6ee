//! Shrinks collections, which otherwise keep the capacity of their fullest moment.

/// Shrinks each collection's capacity to twice its length, so that one in steady use is not reallocated.
#[macro_export]
macro_rules! shrink_excess_capacity {
    ($($collection:expr),+) => {{
        $($collection.shrink_to($collection.len() * 2);)+
    }};
}
