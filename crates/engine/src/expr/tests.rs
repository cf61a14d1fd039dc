use serde_json::json;

use super::*;

fn handle(key: &str) -> SecretKey {
    SecretKey { secret: "acme-db-app".into(), key: key.into() }
}

fn scope(name: &str) -> Option<Data> {
    let plain = |value: Value| Data::Json(Arc::new(value));
    Some(match name {
        "params" => plain(json!({
            "replicas": 3, "whole": 2.0, "ratio": 0.5, "big": i64::MAX, "huge": u64::MAX, "on": true, "none": null,
            "name": "acme", "zones": ["a", "b"], "sizes": {"m": 2, "s": 1, "l": 3, "xl": 4, "xs": 0},
        })),
        "db" => Data::Map(BTreeMap::from([
            ("host".into(), plain("acme-db-rw".into())),
            ("password".into(), Data::Secret(handle("password"))),
            ("keys".into(), Data::List(vec![Data::Secret(handle("tls.key"))])),
        ])),
        "self" => Data::Object(Arc::new(json!({"status": {"conditions": [{"type": "Ready"}]}}).into())),
        _ => return None,
    })
}

fn run(text: &str) -> Result<Rendered, Error> {
    Template::parse(text)?.evaluate(&scope, &mut Budget::default())
}

#[test]
fn values() {
    for (text, expected) in [
        ("", json!("")),
        ("$ $$ $(A) {a} $${HOME} é", json!("$ $$ $(A) {a} ${HOME} é")),
        ("${db.host}:${params.replicas}/${params.on}/${params.whole}", json!("acme-db-rw:3/true/2")),
        ("${ params.replicas }", json!(3)),
        ("${params.replicas + 1}", json!(4)),
        ("${params.whole + 1}", json!(3)),
        ("${params.replicas * params.ratio}", json!(1.5)),
        ("${4 * params.ratio}", json!(2)),
        ("${[math.ceil(params.ratio), math.ceil(params.whole)]}", json!([1, 2])),
        ("${[params.big, params.big - 1, params.huge]}", json!([i64::MAX, i64::MAX - 1, u64::MAX])),
        ("${params.none}", json!(null)),
        ("${{'a': {'b': '}'}}}", json!({"a": {"b": "}"}})),
        (r#"${'\'}' + r'\' + """}"x"""}"#, json!(r#"'}\}"x"#)),
        ("${'${'}", json!("${")),
        ("${'http://' + db.host}", json!("http://acme-db-rw")),
        ("${params.?name}", json!("acme")),
        ("${params.?nope.deeper}", json!(null)),
        ("${params.?nope.orValue(7)}", json!(7)),
        ("${params.?name.orValue(params.nope)}", json!("acme")),
        ("${params.?nope.or(params.zones[?1]).value()}", json!("b")),
        ("${params.?name.optMap(n, n + '!')}", json!("acme!")),
        ("${params.?sizes.optFlatMap(s, s.?xxl).hasValue()}", json!(false)),
        ("${[?params.?nope, ?params.?name]}", json!(["acme"])),
        ("${{?'a': params.?nope, 'b': params.?name}}", json!({"b": "acme"})),
        (
            "${[has(self.spec.a), has(self.status), has(skipped.host), has(db.password)]}",
            json!([false, true, false, true]),
        ),
        ("${skipped.?host.orValue('')}", json!("")),
        ("${'password' in db && 'a' in params.zones && !('c' in params.zones)}", json!(true)),
        ("${params.nope || true}", json!(true)),
        ("${params.sizes.map(k, k)}", json!(["l", "m", "s", "xl", "xs"])),
        ("${params.sizes.map(k, params.sizes[k] > 2, k.upperAscii()).join('+')}", json!("L+XL")),
        ("${params.sizes.sortBy(k, params.sizes[k])}", json!(["xs", "s", "m", "l", "xl"])),
        ("${[1, 2].map(x, [10].map(y, x + y) + [5].map(x, x))}", json!([[11, 5], [12, 5]])),
        ("${[[1, 2].all(x, x > 1), [1, 2].exists_one(x, x > 1), [].exists(x, x)]}", json!([false, true, false])),
        ("${self.status.conditions.filter(c, c.type == 'Ready')[0].type}", json!("Ready")),
        ("${[math.greatest(1, 5, 2), math.least([4, 3]), -params.replicas]}", json!([5, 3, -3])),
        ("${type(params.name) == string}", json!(true)),
        ("${base64.encode(bytes(params.name))}", json!("YWNtZQ==")),
        ("${timestamp('2030-01-01T00:00:00Z') < timestamp('2031-01-01T00:00:00Z')}", json!(true)),
        ("${'%s-%d'.format([params.name, 2]).matches('^a.*2$')}", json!(true)),
        ("${size(lists.range(1000).map(i, 'n' + string(i)))}", json!(1000)),
    ] {
        assert_eq!(run(text), Ok(Rendered::Value(expected)), "{text}");
    }
}

#[test]
fn secrets_pass_through() {
    let password = || Piece::Secret(handle("password"));
    for (text, expected) in [
        ("${db.password}", vec![password()]),
        ("${params.on ? db['password'] : 'x'}", vec![password()]),
        ("${db.?password.orValue('x')}", vec![password()]),
        ("${db['pass' + 'word']}${''}", vec![password()]),
        (
            "h=${db.host} p=${db.password};",
            vec![Piece::Text("h=acme-db-rw p=".into()), password(), Piece::Text(";".into())],
        ),
    ] {
        assert_eq!(run(text), Ok(Rendered::Secret(expected)), "{text}");
    }
}

#[test]
fn secrets_are_opaque() {
    for expression in [
        "db.password == 'x'",
        "db.password == db.password",
        "db.password != '' || true",
        "size(db.password)",
        "db.password + 'x'",
        "string(db.password)",
        "db.?password.optMap(p, type(p))",
        "db.password.length",
        "db.password ? 1 : 2",
        "db.password in params",
        "params[db.password]",
        "[db.password]",
        "{'a': db.password}",
        "db",
        "db.keys",
        "db.map(k, db[k])",
        "'%s'.format(db.keys)",
    ] {
        assert!(matches!(run(&format!("${{{expression}}}")), Err(Error::Secret(_))), "{expression}");
    }
}

#[test]
fn errors_name_the_fix() {
    for (text, kind, message) in [
        ("${HOME:-x}", "Syntax", "write `$${HOME:-x}`"),
        ("${#args[@]}", "Syntax", "write `$${#args[@]}`"),
        ("${name//a/b}", "Syntax", "write `$${name//a/b}`"),
        ("echo ${1}", "Syntax", "write `$${1}`"),
        ("${}", "Syntax", "empty"),
        ("${a +}", "Syntax", "ends too early"),
        ("${db.host", "Syntax", "lacks a closing"),
        ("${'a}", "Syntax", "lacks a closing"),
        ("${false ? params.name.startWith('a') : 1}", "Syntax", "did you mean `startsWith`?"),
        ("${len(params.zones)}", "Syntax", "did you mean `size`?"),
        ("${math.abz(1)}", "Syntax", "did you mean `math.abs`?"),
        ("${join(params.zones)}", "Syntax", "x.join(...)"),
        ("${has(params)}", "Syntax", "has(a.b)"),
        ("${params.zones.map(1, 2)}", "Syntax", "a name and an expression"),
        ("${self.status.notAfter.x}", "Missing", "`self.status.notAfter` is not set"),
        ("${self.status.conditions[1].type == ''}", "Missing", "`self.status.conditions[1]` is not set"),
        ("${params.nope.?x}", "Missing", "`params.nope` is not set"),
        ("${params.none['a.b']}", "Missing", "`params.none['a.b']` is not set"),
        ("${skipped.host}", "Missing", "`skipped` is not set"),
        ("a${params.none}", "Failed", "is null"),
        ("a${params.zones}", "Failed", ".join(',')"),
        ("${params.big + 1}", "Failed", "overflows"),
        ("${1 / 0}", "Failed", "division by zero"),
        ("${1.0 / 0.0}", "Failed", "not a finite number"),
        ("${'a' + 1}", "Failed", "(string, int); convert with string()"),
        ("${params.name ? 1 : 2}", "Failed", "true or false"),
        ("${params.name.orValue('')}", "Failed", "a.?b"),
        ("${params.zones.name}", "Failed", "a list has no fields"),
        ("${{'a': 1, 'a': 2}}", "Failed", "appears twice"),
    ] {
        let error = run(text).expect_err(text);
        assert!(format!("{error:?}").starts_with(kind) && error.to_string().contains(message), "{text}: {error:?}");
    }
}

#[test]
fn references() {
    // `?` marks an optional reference and `!` one that is passed.
    for (text, expected) in [
        ("a.b['c'][0]", "a/b/c/0!"),
        ("a", "a!"),
        ("has(a.b) ? a.b : c.?d.e", "a/b? a/b! c/d/e?!"),
        ("a.users[each.value].password", "a/users each/value"),
        ("a.?b.orValue(c.d)", "a/b?! c/d!"),
        ("(x.y ? a.b : c.d) + 1", "x/y a/b c/d"),
        ("a.items.map(a, a.name + b.c) + [a.z]", "a/items b/c a/z"),
        ("math.abs(a.n) + size(lists.range(2)) + math.n", "a/n math/n"),
        ("type(a.b) == string && optional.of(1).hasValue()", "a/b"),
    ] {
        let template = Template::parse_bare(text).unwrap();
        let found = template.references().iter().map(|reference| {
            let path = [vec![reference.root.clone()], reference.path.clone()].concat().join("/");
            path + if reference.optional { "?" } else { "" } + if reference.passed { "!" } else { "" }
        });
        assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{text}");
    }
}

#[test]
fn bare_or_wrapped() {
    for text in ["params.on", "${params.on}", " ${params.on}\n", "'${' != '' // a comment\n && true"] {
        let template = Template::parse_bare(text).unwrap();
        assert!(template.is_whole());
        assert_eq!(template.evaluate(&scope, &mut Budget::default()), Ok(Rendered::Value(json!(true))), "{text}");
    }
    for text in ["${params.replicas} > 1", "1 < ${params.replicas}"] {
        assert!(Template::parse_bare(text).unwrap_err().to_string().contains("around all of it"), "{text}");
    }
}

#[test]
fn cel_has_every_function_that_we_accept() {
    for (names, method) in
        [(functions::FUNCTIONS, functions::Style::Function), (functions::METHODS, functions::Style::Method)]
    {
        for name in names.split(' ') {
            let result = functions::apply(name, method, vec![cel::Value::Null]);
            assert!(!format!("{result:?}").contains("no function"), "{name}");
        }
    }
}

#[test]
fn runaway_expressions_are_stopped() {
    let kilobyte = format!("'{}'", "x".repeat(1000));
    for expression in [
        "lists.range(1000).map(a, lists.range(1000).map(b, lists.range(1000).map(c, 1)))".to_owned(),
        "[lists.range(1000)].all(r, r.all(a, r.all(b, r.all(c, true)))) || true".to_owned(),
        "lists.range(9000000000)".to_owned(),
        "lists.range(50000).distinct()".to_owned(),
        format!("['ab']{}", ".map(s, s + s)".repeat(30)),
        format!("[1]{}", ".map(s, [s, s])".repeat(30)),
        format!("[{kilobyte}].map(s, s.replace('', s).replace('', s))"),
        format!("lists.range(9000).map(i, '').join({kilobyte})"),
    ] {
        assert!(matches!(run(&format!("${{{expression}}}")), Err(Error::Limit(_))), "{expression}");
    }
}

#[test]
fn the_budget_is_shared_and_fits_the_largest_platform() {
    let mut budget = Budget::default();
    let usual = Template::parse("${db.host}:${params.replicas}").unwrap();
    assert!((0..500 * 100).all(|_| usual.evaluate(&scope, &mut budget).is_ok()));
    let large = Data::Json(Arc::new("x".repeat(1 << 20).into()));
    let copy = Template::parse("${a}").unwrap();
    let error = (0..100).find_map(|_| copy.evaluate(&|_| Some(large.clone()), &mut budget).err());
    assert!(error.unwrap().to_string().contains("together"));
}

#[test]
fn nesting_never_overflows_a_small_stack() {
    let shapes =
        [("(", ")"), ("[", "]"), ("{1:", "}"), ("int(", ")"), ("true?1:", ""), ("", "+1"), ("[1].map(x,", ")")];
    let check = move || {
        for (open, close) in shapes {
            let nested = |depth| run(&format!("${{{}1{}}}", open.repeat(depth), close.repeat(depth)));
            assert!(nested(20).is_ok(), "{open}{close}");
            assert!(matches!(nested(46), Ok(_) | Err(Error::Limit(_))), "{open}{close}");
            for depth in [300, 100_000] {
                assert!(matches!(nested(depth), Err(Error::Limit(_))), "{open}{close}: {:?}", nested(depth));
            }
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn the_scanner_survives_noise_and_loses_nothing() {
    let tokens: Vec<_> =
        "${ ${ } } } $ $${ { ' \" ''' \\ r é 🦀 \n . ? : ( ) [ ] + / 1 db.host db.password params".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(6);
    for round in 0..20_000 {
        let text: String = (0..random.usize(..12)).map(|_| tokens[random.usize(..tokens.len())]).collect();
        assert_eq!(run(&text.replace("${", "$${")), Ok(Rendered::Value(text.clone().into())), "{text:?}");
        let Ok(segments) = scan::segments(&text) else { continue };
        let rebuilt = segments.iter().map(|segment| match segment {
            Segment::Text(text) => text.replace("${", "$${"),
            Segment::Expression(source) => format!("${{{source}}}"),
        });
        assert_eq!(rebuilt.collect::<String>(), text);
        if round % 4 == 0 {
            assert_eq!(run(&text), run(&text), "{text:?}");
        }
    }
}
