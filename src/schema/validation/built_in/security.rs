//! The security contexts of a pod and its containers.

use super::field::Field;
use crate::gocompat::go::is_match;

const MAX_ID: i64 = i32::MAX as i64;
const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
const NOT_ON_WINDOWS: &str = "appArmorProfile seLinuxOptions seccompProfile runAsUser runAsGroup fsGroup \
    fsGroupChangePolicy supplementalGroups supplementalGroupsPolicy seLinuxChangePolicy capabilities \
    readOnlyRootFilesystem privileged allowPrivilegeEscalation procMount";

fn shares_users(spec: Field) -> bool {
    *spec.get("hostUsers").value != false
}

pub fn of_pod(spec: Field) {
    let context = spec.get("securityContext").if_set(|context| common(context, spec));
    context.get("fsGroup").within(0..=MAX_ID);
    context.get("supplementalGroups").each(|group| group.within(0..=MAX_ID));
    context.all("fsGroupChangePolicy supplementalGroupsPolicy").for_each(|policy| _ = policy.not_empty());
    context.get("seLinuxChangePolicy").one_of("MountOption Recursive");
    context.get("sysctls").unique_by("name").each(|sysctl| self::sysctl(sysctl.get("name"), spec));
    spec.get("shareProcessNamespace").nonzero().forbidden_if(spec.get("hostPID").is_true(), "with hostPID");
    // A feature gate allows hostNetwork from 1.35 on.
    for host in spec.all(if spec.since(35) { "hostPID hostIPC" } else { "hostPID hostIPC hostNetwork" }) {
        host.nonzero().forbidden_if(!shares_users(spec), "if hostUsers is false");
    }
    if spec.get("os").requires("name").get("name").one_of("linux windows").is("windows") {
        let host_fields = spec.all("hostPID hostIPC securityContext.sysctls").map(Field::nonzero);
        host_fields
            .chain(spec.all("hostUsers shareProcessNamespace"))
            .for_each(|it| _ = it.forbidden_if(true, "for Windows"));
    }
}

pub fn of_container(container: Field, spec: Field) {
    let context = container.get("securityContext").if_set(|context| common(context, spec));
    let mount = context.get("procMount").not_empty();
    mount.require(!mount.is("Unmasked") || !shares_users(spec), "can be Unmasked only if the pod's hostUsers is false");
    let escalation = context.get("allowPrivilegeEscalation");
    let can_escalate = context.get("privileged").is_true() || context.get("capabilities.add").has_item("CAP_SYS_ADMIN");
    escalation.require(*escalation.value != false || !can_escalate, "cannot be false with privileged or CAP_SYS_ADMIN");
    container
        .get("volumeDevices")
        .nonzero()
        .forbidden_if(!shares_users(spec) && spec.since(34), "if hostUsers is false");

    let (own, of_pod) =
        (context.get("windowsOptions.hostProcess"), spec.get("securityContext.windowsOptions.hostProcess"));
    own.require(!own.is_set() || !of_pod.is_set() || own.value == of_pod.value, "must equal the pod's");
    let network = spec.get("hostNetwork");
    network
        .require(network.is_true() || !(own.is_true() || of_pod.is_true()), "must be true for a hostProcess container");
}

fn common(context: Field, spec: Field) {
    context.all("runAsUser runAsGroup").for_each(|id| _ = id.within(0..=MAX_ID));
    for profile in context.all("seccompProfile appArmorProfile") {
        let is_local = profile.requires("type").get("type").is("Localhost");
        let name = profile.get("localhostProfile");
        name.require(name.is_set() == is_local, "must be set with the type Localhost, and only then");
    }
    context.get("seccompProfile.localhostProfile").relative_path();
    let is_trimmed = |name: &str| name.trim() == name;
    context.get("appArmorProfile.localhostProfile").not_empty().format(is_trimmed, "a name with no spaces around it");
    let windows = context.get("windowsOptions").forbidden_if(spec.get("os.name").is("linux"), "for Linux");
    windows.get("gmsaCredentialSpecName").subdomain();
    windows.get("gmsaCredentialSpec").not_empty().max_len(64 << 10);
    let is_user = |name: &str| {
        let user = name.rsplit('\\').next().unwrap_or_default();
        is_match!(name, r#"^([^\\/:*?"<>|]+\\)?[^"/\\:;|=,+*?<>@\[\][:cntrl:]]+$"#) && user.len() <= 104
    };
    windows.get("runAsUserName").format(is_user, r"a Windows user, with or without `domain\` before it");
    if spec.get("os.name").is("windows") {
        context.all(NOT_ON_WINDOWS).for_each(|field| _ = field.forbidden_if(true, "for Windows"));
    }
}

fn sysctl(name: Field, spec: Field) {
    let is_valid = |name: &str| {
        name.len() <= 253
            && is_match!(name, r"^([a-z0-9]([-_a-z0-9]*[a-z0-9])?([./]|$))+$")
            && !name.ends_with(['.', '/'])
    };
    name.required().format(is_valid, "lower-case words that are joined by `.` or `/`");
    name.forbidden_if(spec.get("hostNetwork").is_true() && is_match!(name.text(), "^net[./]"), "with hostNetwork");
    let is_ipc = || {
        is_match!(name.text(), "^(fs[./]mqueue[./]|kernel[./](sem|msg(max|mnb|mni)|shm(all|max|mni|_rmid_forced))$)")
    };
    name.forbidden_if(spec.get("hostIPC").is_true() && is_ipc(), "with hostIPC");
}

/// The annotations that came before the fields of a security context.
pub fn annotations(annotations: Field, has_container: impl Fn(&str) -> bool) {
    for (key, annotation) in annotations.entries() {
        let is_profile = |known| annotation.is(known) || annotation.text().starts_with("localhost/");
        if let Some(container) = key.strip_prefix(APP_ARMOR) {
            annotation.require(has_container(container), "names no container of the pod");
            let expected = "runtime/default, unconfined or localhost/<profile>";
            annotation.nonzero().format(|_| is_profile("runtime/default unconfined"), expected);
        }
        if key == "seccomp.security.alpha.kubernetes.io/pod"
            || key.starts_with("container.seccomp.security.alpha.kubernetes.io/")
        {
            let expected = "runtime/default, docker/default, unconfined or localhost/<path>";
            annotation.format(|_| is_profile("runtime/default docker/default unconfined"), expected);
        }
    }
}
