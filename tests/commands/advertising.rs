//! `--advertise`: the address that a member gives its peers.

use crate::{
    silent_address,
    site::{MEMBER, Site},
};

#[test]
fn the_ready_line_has_the_advertised_address_from_a_flag_a_variable_or_the_file() {
    let (site, (_socket, outer)) = (Site::new(), silent_address());
    site.write("node.toml", format!("advertise = \"{outer}\""));
    for line in [
        format!("{MEMBER} --advertise {outer}"),
        format!("ROOTCAST_ADVERTISE={outer} {MEMBER}"),
        format!("{MEMBER} --config node.toml"),
    ] {
        assert_eq!(site.start(&line).addr(), outer);
    }
}

#[test]
fn an_address_that_cannot_be_reached_is_code_3_and_the_ring_never_hears_of_it() {
    let (site, (_socket, silent)) = (Site::new(), silent_address());
    let mut seed = site.start(MEMBER);
    site.run(&format!("{MEMBER} --advertise {silent} --join {}", seed.addr()))
        .fails(3, &format!("{} cannot reach this node at {silent}", seed.addr()));
    assert_eq!(seed.terminate().exits(0).text(), "");
}

#[test]
fn an_address_that_cannot_be_advertised_is_code_2() {
    let (site, (_socket, silent)) = (Site::new(), silent_address());
    site.run(&format!("sub t --join {silent} --advertise {silent}")).fails(2, "only a member");
    for (address, cause) in
        [("0.0.0.0:7420", "wildcard"), ("127.0.0.1:0", "port 0"), ("127.0.0.1", "HOST:PORT")]
    {
        site.run(&format!("{MEMBER} --advertise {address}")).fails(2, cause);
    }
}
