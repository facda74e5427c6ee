//! `--advertise`: the address that a member gives its peers.

use crate::{
    silent_address,
    workdir::{MEMBER, WorkDir},
};

#[test]
fn the_ready_line_has_the_advertised_address_from_a_flag_a_variable_or_the_file() {
    let (dir, (_socket, outer)) = (WorkDir::new(), silent_address());
    dir.write("node.toml", format!("advertise = \"{outer}\""));
    for line in [
        format!("{MEMBER} --advertise {outer}"),
        format!("ROOTCAST_ADVERTISE={outer} {MEMBER}"),
        format!("{MEMBER} --config node.toml"),
    ] {
        assert_eq!(dir.start(&line).addr(), outer);
    }
}

#[test]
fn an_address_that_cannot_be_reached_is_code_3_and_the_ring_never_hears_of_it() {
    let (dir, (_socket, silent)) = (WorkDir::new(), silent_address());
    let mut seed = dir.start(MEMBER);
    dir.run(&format!("{MEMBER} --advertise {silent} --join {}", seed.addr()))
        .fails(3, &format!("{} cannot reach this node at {silent}", seed.addr()));
    assert_eq!(seed.terminate().exits(0).text(), "");
}

#[test]
fn an_address_that_cannot_be_advertised_is_code_2() {
    let (dir, (_socket, silent)) = (WorkDir::new(), silent_address());
    dir.run(&format!("sub t --join {silent} --advertise {silent}")).fails(2, "only a member");
    for (address, cause) in
        [("0.0.0.0:7420", "wildcard"), ("127.0.0.1:0", "port 0"), ("127.0.0.1", "HOST:PORT")]
    {
        dir.run(&format!("{MEMBER} --advertise {address}")).fails(2, cause);
    }
}
