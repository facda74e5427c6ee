//! The paths of the protocol that only faults or bad luck lead to. A node notes which it has taken,
//! so that the simulator can tell whether its faults reach them all.

macro_rules! rare_paths {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A path that a healthy cluster never takes, or seldom.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rare {
            $($(#[$doc])* $name,)*
        }

        impl Rare {
            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

rare_paths! {
    /// A new incarnation of a peer sent a packet while the link to the old one was kept.
    PeerRestarted,
    /// A peer had doomed this node, which had not doomed it.
    LinkReset,
    /// A doomed peer answered.
    DoomedPeerPardoned,
    /// A killed peer came back.
    KilledPeerReturned,
    /// A member passed payload on between two nodes that could not reach each other.
    PayloadForwarded,
    /// Two nodes that talked through a third found that they can reach each other.
    DetourEnded,
    /// A packet belonged to a session that is over.
    StalePacket,
    /// A member found nobody at its join addresses, and started alone.
    FoundedAlone,
    /// A joiner waited for a neighbour that was joining too.
    JoinerAwaitedJoiner,
    /// A joiner took over the grace of a neighbour.
    GraceInherited,
    /// A restarted member heard that a neighbour had lost its earlier incarnation.
    OwnFailureReported,
    /// A member with no leaves learnt from a guest that it had restarted.
    RestartLearntFromGuest,
    /// A welcome did not come, and the greeting was repeated.
    GreetingRepeated,
    /// A hop was not acknowledged, and was taken another way.
    HopRerouted,
    /// A member checked its routes because a peer had fallen silent in mid-flow.
    SweptOnSuspicion,
    /// Most leaves of one side were lost together.
    LeafSideLost,
    /// A member lost its last leaf.
    LastLeafLost,
    /// Two rings met.
    RingsMet,
    /// A node found that it had not been running.
    OwnPause,
    /// A guest lost its host without an orderly leave.
    HostLost,
    /// A member had no room for another guest.
    GuestRefused,
    /// A full parent sent a newcomer to one of its children.
    NewcomerPushedDown,
    /// A full parent sent a child to a newcomer.
    ChildPushedDown,
    /// A node could not attach where it was pushed, and forced its old parent to take it.
    PushDownRefused,
    /// A child that had moved or been doomed released its hold.
    HoldReleased,
    /// A hold was given up.
    HoldGivenUp,
    /// A hold ended because all the children of a lost relay or root were back.
    OrphansReturned,
    /// A node came back after its hold was given up, and before it was forgotten.
    AbsentReturned,
    /// A root failed, and its heir took over a tree from its standby copy.
    TreeInherited,
    /// A root did not know all of its tree after the grace, and made receipts incomplete.
    RootInDoubt,
    /// A member started alone, and a peer of an earlier member at its address called.
    CalledWhileAlone,
    /// A node left a parent that had stopped answering, without waiting for its doom.
    MovedOnSuspicion,
    /// A peer that had stopped answering answered again before its doom.
    SuspicionCleared,
    /// A node acted as the parent of an edge that no longer exists, and was told so.
    StaleParent,
    /// A former root withheld its publishers' notice until its subscribers had moved.
    NoticeWithheld,
    /// A former root had handed over to one joiner, and met a closer one.
    SuccessorOvertaken,
    /// A root in grace knew of publishers, but of no subscriber.
    InterestUndecided,
    /// A publisher offered its flow to a node that is not the root.
    OfferDeclined,
    /// Payload overtook the offer of its feed.
    PayloadBeforeOffer,
    /// A flow that seemed to be from an earlier incarnation of its publisher was offered, and had to
    /// wait.
    EarlierIncarnationOffered,
    /// Counts were lost in a repair, so a publisher had its messages' deliveries counted again.
    Recounted,
    /// A publisher had no root for so long that it gave up on its receipts.
    PublisherWithoutRoot,
    /// Unacknowledged messages filled the retention budget.
    RetentionFull,
    /// A publisher was so far ahead of its receipts that it let a bundle linger.
    BundleLingered,
    /// Nobody awaited the receipts of a busy publisher, so its batches were not marked urgent.
    AcksDelayed,
    /// A batch held several topics, which were merged into the order published.
    TopicsMerged,
    /// A neighbour was sent only some of a batch.
    BatchFiltered,
    /// Batches of which a neighbour wanted nothing were merged into one.
    SkipsMerged,
    /// A batch was filtered for an interest that had since changed, and was requested in full.
    FilteredBatchRefused,
    /// A node had too many interest entries, and asked for everything.
    InterestWidened,
    /// A frame used a topic alias that its receiver did not know.
    TopicAliasUnknown,
    /// A receipt waited for the list of its trees' workers.
    ReceiptAwaitedWorkers,
    /// A message waited for a queue group that had no worker.
    JobAwaitedWorker,
    /// A node that was not the root gave its lingering queue groups to its parent or its successor.
    GroupsHandedOver,
    /// A worker or a responder was lost while it had a task.
    TaskLost,
    /// A task went to another worker of its group.
    TaskRedelivered,
    /// A subscription got a message that another subscription of the node had already received.
    CountedAlready,
    /// A child that lagged lowered a floor.
    FloorFell,
    /// An ack was overdue, and the tail was probed for.
    TailProbed,
    /// A relay was asked to replay what it did not have itself.
    ReplayAskedUpward,
    /// A batch arrived a second time.
    BatchRepeated,
    /// A full cache dropped what a consumer still needs.
    CacheOverflowed,
    /// A subscription stalled, and its publishers stopped waiting for it.
    SubscriptionStalled,
    /// A subscription was out of its tree for longer than the grace.
    SubscriptionDetached,
    /// A subscription was unreachable for longer than the retention age.
    RetentionOutlasted,
    /// The first messages of a flow that a subscription was owed were no longer retained.
    GapAtStart,
    /// The next messages of a flow that a subscription was owed were no longer retained.
    GapInFlow,
    /// A flow ended without an idle marker.
    GapAtEnd,
    /// A subscription learnt of a flow that had begun and ended without it.
    GapForDeparted,
    /// A subscription had been out of touch, and no node could tell what it had missed.
    GapForUnknown,
    /// A step of a leave ran out of time.
    LeaveTimedOut,
    /// A direct message was refused, as its addressee had been killed.
    SendToKilled,
}

const _: () = assert!(Rare::ALL.len() <= u128::BITS as usize);

/// The rare paths that were taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RarePaths(u128);

impl RarePaths {
    /// Notes that a path was taken.
    pub fn note(&mut self, path: Rare) {
        self.note_if(true, path);
    }

    /// Notes a path if it `is_taken`.
    pub fn note_if(&mut self, is_taken: bool, path: Rare) {
        self.0 |= u128::from(is_taken) << path as u32;
    }

    /// Whether this one was taken.
    pub fn contains(self, path: Rare) -> bool {
        self.0 >> path as u32 & 1 == 1
    }

    /// How many were taken.
    pub fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Those that are in either.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
