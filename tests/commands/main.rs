//! The commands as a user meets them: real processes, and real sockets on loopback.
//! The heavier crashes are in `tests/faults`.

#[path = "../harness/mod.rs"]
mod harness;

mod advertising;
mod bad_input;
mod bench;
mod cluster;
mod config_files;
mod crashes;
mod direct;
mod filtering;
mod http;
mod inspecting;
mod joining;
mod keys;
mod precedence;
mod publishing;
mod queues;
mod readme;
mod replying;
mod requests;
mod secrets;
mod settings;
mod sim;
mod sim_sweeps;
mod site;
mod space;
mod stopping;
mod versions;

/// The default limit on one payload.
const MAX_PAYLOAD: usize = 8 << 20;

/// An address that stays silent for as long as the socket lives.
fn silent_address() -> (std::net::UdpSocket, String) {
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// One line for each number.
fn numbers(range: std::ops::Range<usize>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}
