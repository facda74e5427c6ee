//! Tables and queues keep the room that their fullest moment took, until they are told otherwise.

/// Frees the room of each collection beyond twice what it holds, so that one in steady use stays put.
#[macro_export]
macro_rules! free_spare_room {
    ($($collection:expr),+) => {{
        $($collection.shrink_to($collection.len() * 2);)+
    }};
}
