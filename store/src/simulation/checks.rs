//! What must come to hold of a store once nothing is wrong any more.

use std::collections::BTreeSet;

use super::cluster::Cluster;

/// Whether the running hosts are the store's replicas, and so many of them vote.
pub fn is_whole(cluster: &mut Cluster, voters: u8) -> bool {
    cluster.look();
    let membership = cluster.membership();
    let running = cluster.hosts.iter().enumerate().filter(|(_, host)| host.is_running());
    let actual = running.map(|(index, it)| (cluster.replica_on(index), it.node, it.is_ready()));
    let listed = membership.nodes.iter().map(|(replica, node)| (Some(*replica), node.id, true));
    matches!(&membership.voters[..], [only] if only.len() == usize::from(voters))
        && BTreeSet::from_iter(actual) == BTreeSet::from_iter(listed)
}

/// Waits until the store is whole and idle, and compares the replicas' files.
pub fn settle(cluster: &mut Cluster, voters: u8) {
    cluster.run_until("the store has its voters, and no absent replica", |it| is_whole(it, voters));
    cluster.run_until("every replica has applied and purged the whole log", |cluster| {
        cluster.look();
        let running = cluster.hosts.iter().filter(|host| host.is_running());
        let records = Vec::from_iter(running.map(|host| host.records.as_ref().unwrap()));
        records.iter().all(|it| it.applied == records[0].applied && it.log.purged == it.log.last)
    });
    let mut first = None;
    for (index, host) in cluster.hosts.iter().enumerate().filter(|(_, host)| host.is_running()) {
        let tables = host.tables();
        let referred_to = BTreeSet::from_iter(tables.state.iter().filter_map(|(.., blob)| *blob));
        assert_eq!(tables.blobs, referred_to, "host {index} has leaked or lost blobs");
        let log_bytes = host.records.as_ref().unwrap().log.bytes;
        assert_eq!((tables.log_entries, log_bytes), (0, 0), "host {index} has leaked entries");
        let first = first.get_or_insert_with(|| tables.state.clone());
        assert!(tables.state == *first, "host {index} has another state than the first host");
        cluster.check_damaged_files_are_kept(index);
    }
}
