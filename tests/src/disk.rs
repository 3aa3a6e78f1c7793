//! A disk that is small enough to fill.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::process::Command;

use crate::{Folder, Process, find_program};

/// A tmpfs of 4 MiB. It is mounted in namespaces of its own, which end with their one process.
pub struct SmallDisk {
    holder: Process,
    mount_point: Folder,
    needs_user_namespace: bool,
}

impl SmallDisk {
    pub async fn new() -> Self {
        let mount_point = Folder::new("disk");
        let unshare = || Command::new(find_program("unshare", &[], "It is part of util-linux."));
        let needs_user_namespace = !Process::spawn(unshare().args(["--mount", "true"])).wait().await.success();
        let mut command = unshare();
        command.args(needs_user_namespace.then_some("--map-root-user")).args(["--mount", "sh", "-c"]);
        command.arg(r#"mount -t tmpfs -o size=4m tmpfs "$0" && echo ready && exec sleep infinity"#);
        let mut holder = Process::spawn(command.arg(mount_point.path()));
        holder
            .wait_until("a tmpfs, which needs root or user namespaces", async |holder| !holder.stdout().is_empty())
            .await;
        Self { holder, mount_point, needs_user_namespace }
    }

    /// Where a program that is started [`inside`](Self::inside) finds it.
    pub fn path(&self) -> &Path {
        self.mount_point.path()
    }

    /// The program and arguments of `command`, with the disk in view, an empty environment, and `/` as their folder.
    pub fn inside(&self, command: &Command) -> Command {
        let mut inside = Command::new(find_program("nsenter", &[], "It is part of util-linux."));
        inside.args(self.needs_user_namespace.then_some("--user"));
        inside.args(["--mount", "--preserve-credentials", "--target", &self.holder.id().to_string()]);
        inside.env_clear().arg(command.get_program()).args(command.get_args());
        inside
    }

    /// Takes all the space that is free now.
    pub fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.filler()).expect("open a file");
        let outcome = io::copy(&mut io::repeat(0).take(64 << 20), &mut filler);
        assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::StorageFull));
    }

    pub fn free(&self) {
        fs::remove_file(self.filler()).expect("free a disk that was filled");
    }

    fn filler(&self) -> String {
        format!("/proc/{}/root{}/filler", self.holder.id(), self.path().display())
    }
}
