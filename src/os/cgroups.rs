//! What a process's control groups tell: its container, its pod, and whether it is frozen.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::unistd::Pid;

use super::files::{self, path_of};
use super::processes;
use super::text::{Shown, split_while};

/// The content of /proc/PID/cgroup.
pub struct Cgroups(Vec<u8>);

impl Cgroups {
    pub fn of(pid: Pid) -> Self {
        Self(processes::read(pid, "cgroup").unwrap_or_default())
    }

    /// Every runtime and driver puts the 64 digits into the path. Where containers are nested, the last is the
    /// innermost. Podman's pods and the runtimes' monitors have such digits too, and are passed over.
    pub fn container_id(&self) -> Option<String> {
        let names = self.names().filter(|name| !name.contains_str("libpod_pod_") && !name.contains_str("conmon"));
        let digits =
            names.flat_map(|name| name.split(|byte| !byte.is_ascii_hexdigit())).filter(|digits| digits.len() == 64);
        digits.last().map(|digits| Shown(digits).to_string())
    }

    /// A static pod's has 32 digits and no dashes. The systemd driver writes the dashes as underscores.
    pub fn pod_uid(&self) -> Option<String> {
        let after_pod =
            self.names().filter_map(|name| name.strip_prefix(b"pod").or_else(|| Some(name.rsplit_once_str("-pod")?.1)));
        let uids = after_pod.map(|rest| split_while(rest, |byte| byte.is_ascii_hexdigit() || b"-_".contains(byte)).0);
        uids.filter(|uid| matches!(uid.len(), 32 | 36)).last().map(|uid| Shown(&uid.replace("_", "-")).to_string())
    }

    pub fn is_frozen(&self) -> bool {
        let has_line = |file: PathBuf, wanted: &[u8]| {
            files::read(file).is_ok_and(|state| state.lines().any(|line| line == wanted))
        };
        self.0.lines().filter_map(|line| line.split_once_str(":")?.1.split_once_str(":/")).any(|(controller, group)| {
            let under = |root: &str| Path::new(root).join(path_of(group));
            match controller {
                b"" => ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
                    .iter()
                    .any(|root| has_line(under(root).join("cgroup.events"), b"frozen 1")),
                b"freezer" => has_line(under("/sys/fs/cgroup/freezer").join("freezer.state"), b"FROZEN"),
                _ => false,
            }
        })
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|byte| b"/\n".contains(byte))
    }
}

#[test]
fn each_runtime_and_driver_gives_its_container_and_pod() {
    let (id, other) = ("ab12".repeat(16), "0f".repeat(32));
    let (uid, static_uid) = ("1b4e28ba-2fa1-11d2-883f-b9a761bde3fb", "5d41402abc4b2a76b9719d911017c592");
    let slice =
        format!("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
    for (path, pod) in [
        (format!("{slice}/cri-containerd-{id}.scope"), Some(uid)),
        (format!("{slice}/crio-{id}.scope/container"), Some(uid)),
        (
            format!("system.slice/containerd.service/kubepods-pod{static_uid}.slice:cri-containerd:{id}"),
            Some(static_uid),
        ),
        (format!("kubepods/burstable/pod{uid}/{id}"), Some(uid)),
        (format!("kubepods/pod{static_uid}/crio-{id}"), Some(static_uid)),
        (format!("docker/{other}/kubepods/pod{uid}/{id}"), Some(uid)),
        (format!("docker/{id}"), None),
        (format!("system.slice/docker-{id}.scope"), None),
        (format!("libpod_parent/libpod-{id}"), None),
        (format!("machine.slice/machine-libpod_pod_{other}.slice/libpod-{id}.scope/container"), None),
    ] {
        let groups = Cgroups(format!("1:name=systemd:/\n0::/{path}\n").into());
        assert_eq!((groups.container_id(), groups.pod_uid().as_deref()), (Some(id.clone()), pod), "{path}");
    }
    for path in ["user.slice/podman-7.scope".to_owned(), format!("machine.slice/libpod-conmon-{id}.scope")] {
        let groups = Cgroups(format!("0::/{path}\n").into());
        assert_eq!((groups.container_id(), groups.pod_uid()), (None, None), "{path}");
    }
}
