//! The checker finds each fault that is planted, in a scenario that passes without it.

use crate::{check::finds, properties::*, scenario::PlantedFault::*, scenarios::*};

#[test]
fn a_hold_that_is_forgotten_at_the_grace_is_found() {
    finds(HoldForgottenAtGrace, subscriber_pauses(), TRUTHFUL);
}

#[test]
fn an_heir_that_takes_over_with_no_copy_is_found() {
    finds(HeirTakesOverWithoutCopy, root_crashes(), TRUTHFUL);
}

#[test]
fn a_subscription_that_is_confirmed_before_the_heir_knows_of_it_is_found() {
    finds(ConfirmedBeforeHeirHasCopy, subscription_begins_as_root_crashes(), TRUTHFUL);
}

#[test]
fn a_subscription_that_is_confirmed_before_the_parent_knows_of_it_is_found() {
    finds(ConfirmedBeforeParentHasCopy, relay_subscribes_and_crashes(), TRUTHFUL);
}

#[test]
fn a_release_that_counts_under_any_root_is_found() {
    finds(RejoinedCountsUnderAnyRoot, subscribing_heir_suspects_root(), TRUTHFUL);
}

#[test]
fn a_holder_that_does_not_ask_the_orphans_for_their_releases_is_found() {
    finds(OrphansNotAskedToRelease, relay_crashes(), UNSPOILT);
}

#[test]
fn an_ack_that_is_counted_twice_is_found() {
    finds(AckCountedTwice, relay_crashes(), COUNTED_ONCE);
}

#[test]
fn a_recount_that_never_begins_is_found() {
    finds(RecountNeverBegun, relay_crashes(), SETTLES);
}

#[test]
fn an_orphan_that_forgets_its_cursor_is_found() {
    finds(LostFlowForgotten, relay_crashes(), IN_ORDER);
}

#[test]
fn an_orphan_that_is_never_offered_the_flow_is_found() {
    finds(NewChildNotOffered, relay_crashes(), DELIVERS);
}
