//! A job over TCP, between two network namespaces that a virtual cable joins to each other alone.

use crate::launch::{as_rank, launch_with, options};
use crate::training::matches_one_process;
use std::os::unix::fs::PermissionsExt;
use std::{fs, process::Command};

/// From the range that is set aside for documentation.
const ADDRESSES: [&str; 2] = ["192.0.2.1", "192.0.2.2"];

#[track_caller]
fn ip(arguments: &str) -> String {
    let done = Command::new("ip").args(arguments.split(' ')).output().expect("iproute2 is there");
    assert!(done.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).into()
}

struct Namespace(String);

impl Namespace {
    fn new(side: &str) -> Self {
        let name = format!("shapegrad-{}-{side}", std::process::id());
        ip(&format!("netns add {name}"));
        Self(name)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        ip(&format!("netns delete {}", self.0));
    }
}

#[test]
#[ignore = "needs iproute2, and the right to make network namespaces"]
fn two_ranks_train_over_tcp_between_namespaces() {
    if as_rank(|group, argument| {
        assert_eq!(group.local_rank(), 0, "each rank is alone on its host");
        matches_one_process(group, argument)
    }) {
        return;
    }
    let sides = ["near", "far"].map(Namespace::new);
    let [Namespace(near), Namespace(far)] = &sides;
    ip(&format!("-n {near} link add wire type veth peer name wire netns {far}"));
    for (Namespace(side), address) in sides.iter().zip(ADDRESSES) {
        ip(&format!("-n {side} address add {address}/24 dev wire"));
        ip(&format!("-n {side} link set wire up"));
        ip(&format!("-n {side} link set lo up"));
    }

    // In place of `ssh HOST COMMAND`. Open MPI tells hosts apart by their names.
    let folder = tempfile::tempdir().unwrap();
    let agent = folder.path().join("agent");
    let enter = format!("ip netns exec {far} unshare --uts sh -c \"hostname far; $*\"");
    fs::write(&agent, format!("#!/bin/sh\nshift\nexec {enter}\n")).unwrap();
    fs::set_permissions(&agent, fs::Permissions::from_mode(0o755)).unwrap();

    let mut launcher = Command::new("ip");
    launcher.args(["netns", "exec", near, "mpirun", "--host", &ADDRESSES.join(",")]);
    launcher.args(["--mca", "plm_rsh_agent"]).arg(&agent);
    launcher.args(["--mca", "pml", "ob1", "--mca", "btl", "tcp,self"]).args(options(2));
    let outcome = launch_with(&mut launcher, "");
    println!("{}", outcome.output);
    outcome.passes();

    let sent = ip(&format!("netns exec {far} cat /sys/class/net/wire/statistics/tx_bytes"));
    let (sent, gradients) = (sent.trim().parse::<usize>().unwrap(), 20 * 434 * size_of::<f32>());
    println!("{sent} bytes came over the wire");
    assert!(sent > gradients);
}
