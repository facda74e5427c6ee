//! `cluster --data`.

use super::{Server, StoreServer};
use crate::{harness::Process, silent_address, workdir::WorkDir};

fn cluster(dir: WorkDir, members: usize) -> StoreServer {
    StoreServer::at(dir, &format!("cluster {members} --data data --listen 127.0.0.1:0"))
}

#[test]
fn the_readmes_pipeline_works_while_its_cluster_is_still_starting() {
    let (dir, (socket, address)) = (WorkDir::new(), silent_address());
    dir.write("bill", "#!/bin/sh\necho billed $(cat)");
    dir.shell("chmod +x bill").exits(0);
    let client = |line: &str| dir.command(&format!("ROOTCAST_JOIN={address} {line}"));
    let mut create = Process::spawn(&mut client("stream create orders orders/**"));
    socket.recv(&mut [0; 2000]).unwrap();
    drop(socket);
    let _cluster =
        Process::spawn(&mut dir.command(&format!("cluster 3 --data data --listen {address}")));
    create.finish().exits(0);
    Process::spawn(&mut client("pub orders/new kettle --stored")).finish().exits(0);
    let mut worker = Process::spawn(&mut client("stream consume orders billing -- ./bill"));
    worker.wait_for_lines(1);
    assert_eq!(worker.terminate().exits(0).text(), "billed kettle\n");
}

#[test]
fn a_cluster_grows_and_restarts_with_its_data_and_its_ids() {
    let mut server = cluster(WorkDir::new(), 1);
    let (id, mut expected) = (server.member.id(), String::new());
    assert_eq!(server.roles(), ["leader"]);
    server.ok("stream create s t");
    for (members, roles) in [
        (2, &["leader", "learner"][..]),
        (4, &["follower", "follower", "leader"]),
        (3, &["follower", "follower", "leader"]),
    ] {
        server.ok(&format!("pub t {members} --stored"));
        expected += &format!("{members}\n");
        server = cluster(server.stop(), members);
        assert_eq!(server.member.id(), id);
        crate::until("the roles", || server.roles() == roles);
        assert_eq!(server.ok("stream read s"), expected);
    }
    let dir = server.stop();
    dir.run("cluster 1 --data data --listen 127.0.0.1:0").refused("no majority");
    dir.run("cluster 3 --data data/replica-1 --listen 127.0.0.1:0").refused("not a cluster's");
    dir.run("store backup --data data copy").refused("data/replica-1");
}

#[test]
fn a_cluster_that_was_killed_and_has_lost_a_folder_and_a_key_has_its_messages() {
    let mut server = cluster(WorkDir::new(), 3);
    server.ok("stream create s t");
    server.ok("pub t kept --stored");
    server.member.crash();
    server.dir.shell("rm -r data/replica-1 && echo noise > data/replica-2/key").exits(0);
    let server = cluster(server.dir, 3);
    assert_eq!(server.ok("stream read s"), "kept\n");
}
