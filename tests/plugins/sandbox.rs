//! Guests that reach for the machine, or for the host's memory.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};

use super::toolchains::specimen;
use crate::harness::{SOME_REJECTED, Scratch, finish};

const JOB: &str = "
    CREATE SOURCE orders USING text OPTIONS (path = 'in');
    CREATE SINK obeyed USING json OPTIONS (path = 'out');
    INSERT INTO obeyed
    SELECT if(value = 'swell', length(repeat(repeat('x', 1000), 30000)), length(obey(value))) AS n FROM orders";

#[test]
fn files_the_environment_and_sockets_are_out_of_reach() {
    let scratch = Scratch::with_job(JOB);
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let orders = [
        ("read job.sql".into(), "FileNotFoundError"),
        (format!("read {}", scratch.path("job.sql").display()), "FileNotFoundError"),
        (format!("write {}", scratch.path("planted").display()), "Read-only"),
        ("getenv TREASURE".into(), "KeyError"),
        (format!("connect {}", tcp.local_addr().unwrap().port()), "PermissionError"),
        (format!("send {}", udp.local_addr().unwrap().port()), "PermissionError"),
    ];
    scratch.put("in/a", String::from_iter(orders.iter().map(|(order, _)| format!("{order}\n"))));
    let mut job = scratch.job(&["--once", "--plugin", specimen("python")]);
    finish(job.env("TREASURE", "gold"), b"").exits(SOME_REJECTED);

    let reasons = scratch.column("ckpt/rejected", "reason");
    assert_eq!(reasons.len(), orders.len());
    for (reason, (order, error)) in reasons.iter().zip(orders) {
        assert!(reason.as_str().unwrap().contains(error), "{order}: {reason}");
    }
    tcp.set_nonblocking(true).unwrap();
    udp.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(udp.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert!(!scratch.path("planted").exists());
}

#[test]
fn floods_leaks_and_huge_results_leave_the_hosts_memory_bounded() {
    let scratch = Scratch::with_job(JOB);
    let limits = ["--plugin-memory", "32MiB", "--plugin-timeout", "2s", "--threads", "1"];
    let job = scratch.start(&[&["--plugin", specimen("c")], &limits[..]].concat());
    let peak_mib = || {
        let status = scratch.read(format!("/proc/{}/status", job.0.id()));
        let kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        kib.parse::<u64>().unwrap() / 1024
    };
    scratch.put("in/a", "rest\n");
    scratch.wait_for_rows(1);
    let at_rest = peak_mib();

    // Unchecked, each of the three would take more than a gigabyte.
    scratch.put("in/b", ["flood\n", &"swell\n".repeat(40), &"leak\n".repeat(1100)].concat());
    scratch.wait_for_rows(1101);
    assert!(peak_mib() < at_rest + 200, "from {at_rest} to {} MiB", peak_mib());
    assert!(scratch.read("log").len() < 200_000);
}
