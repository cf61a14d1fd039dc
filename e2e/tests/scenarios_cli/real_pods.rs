//! `why` against a real kubelet, scheduler and container runtime. It needs root, so it runs only when asked:
//!
//! ```sh
//! ./dev e2e-why
//! ```

use std::process::Command;

use platform_e2e::process::{Output, Process, poll, program, scratch, tool};
use platform_e2e::*;

const IMAGE: &str = "localhost/busybox:1";
const SECRET: &str = "do-not-print-me";

/// A Platform's name, its component, the cause in its condition, and what `why` shows besides.
const CASES: &[(&str, &str, &str, &[&str])] = &[
    ("unschedulable", "app: {resources: {requests: {cpu: 4000}}}", "Insufficient cpu", &["Unschedulable"]),
    ("pull", "app: {image: 'localhost/missing:1'}", "cannot pull image localhost/missing:1", &["ImagePullFailed"]),
    (
        "crash",
        r#"app: {command: [sh, -c, 'printf "\033[2Jlog-line %s\n" "$KEY"; exit 3'], env: {KEY: '${licence.key}'}}"#,
        "keeps crashing (exit code 3)",
        &["CrashLoop", "│ log-line", "kubectl logs crash-main-"],
    ),
    (
        "memory",
        "app: {command: [tail, /dev/zero], resources: {limits: {memory: 24Mi}}}",
        "ran out of memory (limit 24Mi)",
        &["OutOfMemory"],
    ),
    (
        "probe",
        "app: {command: [httpd, -f, -p, '8080', -h, /tmp], port: 8080, healthPath: /healthz}",
        "fails its readiness probe (GET /healthz",
        &["ProbeFailing", "404"],
    ),
    ("key", "app: {env: {KEY: '${licence.nope}'}}", "nope", &["SecretKeyMissing"]),
    (
        "migration",
        "job: {command: [sh, -c, 'echo log-line: no such column; exit 7'], retries: 0}",
        "exited with code 7",
        &["JobFailed", "│ log-line: no such column", "kubectl platform retry migration"],
    ),
];

#[test]
#[ignore = "needs root and a real node: ./dev e2e-why"]
fn why_names_what_a_real_kubelet_reports() {
    // It must never run on whichever cluster the developer's kubeconfig names.
    assert!(std::env::var_os("E2E_ON_NODE").is_some(), "run it as ./dev e2e-why");
    let (folder, namespace) = (scratch("why").unwrap(), format!("why-{}", std::process::id()));
    let kubeconfig = std::env::var_os("KUBECONFIG").expect("the node's kubeconfig");
    let run = |mut command: Command, arguments: &str| {
        Output::of(command.env("KUBECONFIG", &kubeconfig).args(arguments.split(' '))).unwrap().ok()
    };
    let kubectl = |arguments: &str| run(tool("kubectl").unwrap(), &format!("{arguments} -n {namespace}"));
    let cli = |arguments: &str| run(program("kubectl-platform").unwrap(), &format!("{arguments} -n {namespace}"));
    let apply = |manifests: String| {
        std::fs::write(folder.join("manifests"), manifests).unwrap();
        kubectl(&format!("apply --server-side -f {}", folder.join("manifests").display()));
    };

    apply(run(program("platform-operator").unwrap(), "crds"));
    kubectl("wait --for=condition=Established crd/platforms.platform-operator.dev");
    kubectl(&format!("create namespace {namespace}"));
    kubectl(&format!("create secret generic licence --from-literal=key={SECRET}"));
    let mut command = program("platform-operator").unwrap();
    command.env("KUBECONFIG", &kubeconfig);
    let _controller =
        Process::spawn(command.args(["run", "--watch-namespace", &namespace]), &folder.join("log")).unwrap();
    for (name, component, ..) in CASES {
        let type_ = &component[..3];
        let mut main = json!({"name": "main", type_: {"image": IMAGE, "command": ["sleep", "3600"]}});
        merge(&mut main, &yaml(component));
        let spec = json!({"components": [{"name": "licence", "existing": {"apiVersion": "v1", "kind": "Secret", "name": "licence"}}, main]});
        apply(json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform", "metadata": {"name": name}, "spec": spec}).to_string());
    }

    for (name, _, cause, phrases) in CASES {
        let (get, why) = (|| kubectl(&format!("get platform {name}")), || cli(&format!("why {name}")));
        // A container's log is out of reach for a moment each time it restarts.
        let complete = |why: &String| phrases.iter().chain([cause]).all(|phrase| why.contains(phrase));
        let shown = poll(|| get().contains(cause).then(why).filter(complete));
        let shown = shown.unwrap_or_else(|| panic!("expected {cause} and {phrases:?} in:\n{}\n{}", get(), why()));
        assert!(!shown.contains('\x1b'), "{shown:?}");
        assert!(!kubectl(&format!("get platform {name} -o jsonpath={{.status}}")).contains("log-line"));
        println!("{shown}");
    }

    let archive = folder.join("bundle.tar.gz").display().to_string();
    cli(&format!("support-bundle crash --logs -o {archive}"));
    let everything = run(Command::new("tar"), &format!("-xzOf {archive}"));
    assert!(everything.contains("log-line <redacted>") && !everything.contains(SECRET));
    kubectl("delete platforms --all --timeout=120s");
}
