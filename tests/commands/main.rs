//! The commands as a user meets them: real processes, and real sockets on loopback.
//! The heavier crashes are in `tests/faults`.

#[path = "../harness/mod.rs"]
mod harness;

mod absence;
mod advertising;
mod bad_input;
mod bench;
mod cluster;
mod cluster_names;
mod config_files;
mod crashes;
mod direct;
mod filtering;
mod http;
mod inspecting;
mod joining;
mod keys;
mod output;
mod precedence;
mod publishing;
mod queues;
mod readme;
mod reloading;
mod replying;
mod requests;
mod secrets;
mod server;
mod settings;
mod sim;
mod sim_sweeps;
mod space;
mod stopping;
mod stream;
mod usage;
mod versions;
mod workdir;
mod workers;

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

/// Runs the cases of a test at the same time, so that their waits overlap.
fn in_parallel<T: Send, const N: usize>(cases: [T; N], test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| drop(cases.map(|case| scope.spawn(|| test(case)))));
}

#[track_caller]
fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !condition() {
        assert!(began.elapsed() < harness::TIMEOUT, "waited in vain for {what}");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Reads one line and no byte more, as a shell's `read` does.
fn read_line(pipe: &mut std::io::PipeReader) -> String {
    let mut line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::with_capacity(1, pipe), &mut line)
        .unwrap();
    line
}

#[track_caller]
fn until_readable(pipe: &std::io::PipeReader) {
    until("something in the pipe", || rustix::io::ioctl_fionread(pipe).unwrap() > 0);
}
