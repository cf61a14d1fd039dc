use super::*;

/// A command that runs `body`. Its `$write` takes a file, an address and a length.
fn command(body: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(module
          (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
          (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
          (import "wasi_snapshot_preview1" "sock_accept" (func $accept (param i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))
          (memory (export "memory") 1)
          (data (i32.const 100) "oops")
          (func $write (param i32 i32 i32)
            (i32.store (i32.const 0) (local.get 1)) (i32.store (i32.const 4) (local.get 2))
            (drop (call $fd_write (local.get 0) (i32.const 0) (i32.const 1) (i32.const 8))))
          (func $start (export "_start") {body}))"#
    ))
    .unwrap()
}

fn call(body: &str) -> Arc<Answer> {
    Module::compile(&command(body)).unwrap().call(b"input".into())
}

const ECHO: &str = "(i32.store (i32.const 0) (i32.const 200)) (i32.store (i32.const 4) (i32.const 99))
    (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
    (call $write (i32.const 1) (i32.const 200) (i32.load (i32.const 8)))";

#[test]
fn an_unchanged_input_gets_the_answer_that_was_kept() {
    let module = Module::compile(&command(ECHO)).unwrap();
    let [first, other, again] = ["a", "b", "a"].map(|input| module.call(input.into()));
    assert_eq!((first.output.as_deref(), other.output.as_deref()), (Ok(&b"a"[..]), Ok(&b"b"[..])));
    assert!(Arc::ptr_eq(&first, &again));
}

#[test]
fn each_way_to_fail_is_named_with_standard_error() {
    for (body, why) in [
        ("(call $exit (i32.const 3))", "exited with status 3"),
        ("(loop (br 0))", "ran out of fuel"),
        ("(loop (drop (call $random (i32.const 0) (i32.const 60000))) (br 0))", "ran out of fuel"),
        ("unreachable", "unreachable"),
        ("(call $start)", "stack"),
        ("(drop (memory.grow (i32.const 2000)))", "needs more than 64 MiB"),
        ("(loop (call $write (i32.const 1) (i32.const 0) (i32.const 60000)) (br 0))", "1 MiB to standard output"),
        ("(loop (call $write (i32.const 2) (i32.const 0) (i32.const 60000)) (br 0))", "1 MiB to standard error"),
        ("(call $write (i32.const 1) (i32.const -1) (i32.const 9))", "out of bounds"),
    ] {
        let answer = call(&format!("(call $write (i32.const 2) (i32.const 100) (i32.const 4)) {body}"));
        assert!(answer.output.as_ref().is_err_and(|it| it.contains(why)), "{body}: {:?}", answer.output.as_ref().err());
        assert!(answer.errors.starts_with("oops") && answer.errors.chars().count() <= QUOTED, "{body}");
    }
}

#[test]
fn time_and_randomness_repeat_and_there_are_no_files_or_sockets() {
    let body = "(drop (call $random (i32.const 200) (i32.const 8)))
        (drop (call $clock (i32.const 0) (i64.const 0) (i32.const 208)))
        (i32.store8 (i32.const 216) (call $prestat (i32.const 3) (i32.const 0)))
        (i32.store8 (i32.const 217) (call $accept (i32.const 3) (i32.const 0) (i32.const 0)))
        (call $write (i32.const 1) (i32.const 200) (i32.const 18))";
    let [first, second] = [(); 2].map(|()| call(body).output.clone().unwrap());
    assert_eq!(first, second);
    assert_eq!(first[16..], [8, 52]);
}

#[test]
fn what_is_no_wasi_command_is_refused() {
    let foreign = r#"(module (import "env" "f" (func)) (memory (export "memory") 1) (func (export "_start")))"#;
    for (bytes, why) in [
        (b"\x7fELF".to_vec(), "not a WebAssembly module"),
        (wat::parse_str("(module)").unwrap(), "does not export _start"),
        (wat::parse_str(foreign).unwrap(), "imports f from env"),
        (vec![0; MODULE_SIZE + 1], "larger than 8 MiB"),
    ] {
        assert!(Module::compile(&bytes).unwrap_err().contains(why), "{why}");
    }
}

#[test]
fn a_module_comes_back_only_from_all_its_own_parts() {
    // A custom section of 400,000 bytes that do not compress.
    let mut bytes = [command(ECHO), vec![0, 0x80, 0xb5, 0x18, 0]].concat();
    let mut random = fastrand::Rng::with_seed(1);
    bytes.extend((1..400_000).map(|_| random.u8(..)));
    let (name, all) = (sha256(&bytes), Vec::from_iter(parts::split(&bytes).unwrap().into_iter().map(|it| it.spec)));
    assert!(all.len() == 3 && all.iter().all(|it| it.data.len() <= 250_000));
    assert!(parts::join(&name, all.iter().rev().cloned()).is_ok());
    assert!(parts::join(&name, all[1..].to_vec()).unwrap_err().contains("part 1 of 3"));
    assert!(parts::join(&sha256(b""), all.clone()).unwrap_err().contains("other bytes"));
    let cut = all.into_iter().map(|it| platform_api::ComponentModuleSpec { data: it.data[..100].into(), ..it });
    assert!(parts::join(&name, cut).unwrap_err().contains("damaged"));
}
