//! `vars`: a spec that uses them renders as one that repeats their values.

use serde_json::{Value, json};

use super::rendered;

const SERVERS: &str = "{name: db, postgres: {}}, {name: auth, secret: {keys: {token: {}}}}";

fn render(vars: &str, components: &str) -> Result<Value, String> {
    let spec = format!("{{parameters: {{host: h, n: 2}}, vars: {{{vars}}}, components: [{SERVERS}, {components}]}}");
    render_spec(serde_saphyr::from_str(&spec).expect(&spec))
}

fn render_spec(spec: Value) -> Result<Value, String> {
    rendered(json!({"metadata": {"name": "p", "namespace": "n"}, "spec": spec}))
}

#[test]
fn a_var_gives_what_its_value_would_give_in_its_place() {
    let env = "{URL: '${db.uri}', DSN: 'h=${db.host} p=${db.password}', N: '${params.n}', NONE: '${params.?no}', L: x}";
    let with_env = |env: &str| format!("{{name: a, app: {{image: i, env: {env}}}}}");
    #[rustfmt::skip]
    let cases = [
        (format!("env: {env}"), with_env("'${vars.env}'"), with_env(env)),
        (
            "a: '${vars.b}-${auth.token}', b: 'p=${db.password}'".into(),
            with_env("{A: '${vars.a}!'}"),
            with_env("{A: 'p=${db.password}-${auth.token}!'}"),
        ),
        (
            "env: {A: '${db.uri}', B: b, C: c}".into(),
            with_env(r#""${merge(vars.env, {'B': auth.token, 'C': null})}""#),
            with_env("{A: '${db.uri}', B: '${auth.token}'}"),
        ),
        // The part that is read is not secret, so it may be computed with and stand anywhere.
        (
            "db: {host: '${params.host}', password: '${db.password}'}".into(),
            "{name: a, job: {image: '${vars.db.host.upperAscii()}'}}".into(),
            "{name: a, job: {image: H}}".into(),
        ),
        (
            "files: {/ca: '${auth.token}', /conf: 'n=${params.n}'}".into(),
            "{name: a, job: {image: i, files: '${vars.files}'}}".into(),
            "{name: a, job: {image: i, files: {/ca: '${auth.token}', /conf: n=2}}}".into(),
        ),
        (
            "on: '${params.n > 1}', items: '${[1, 2].map(x, x * params.n)}', broken: '${params.no}'".into(),
            "{name: a, when: vars.on || vars.broken, forEach: '[5].map(y, vars.items[1] + y)', app: {image: i}}".into(),
            "{name: a, forEach: [9], app: {image: i}}".into(),
        ),
        (
            "none: '${params.?no}', m: {'${params.host}': [a, '${params.?no}', '$${B}']}".into(),
            r#"{name: a, app: {image: "${vars.?nope.orValue(vars.?none.orValue('i'))}", port: '${vars.none}',
               args: '${vars.m.h}', env: {H: '${has(vars.none) || has(vars.nope.x)}'}}}"#.into(),
            "{name: a, app: {image: i, args: [a, '$${B}'], env: {H: false}}}".into(),
        ),
    ];
    for (vars, with, without) in cases {
        assert_eq!(render(&vars, &with), Ok(render("", &without).expect(&without)), "{with}");
    }
}

#[test]
fn a_component_of_that_name_hides_the_variable() {
    for name in ["vars", "blueprint"] {
        let components =
            format!("{{name: {name}, app: {{image: i, port: 1}}}}, {{name: a, job: {{image: '${{{name}.host}}'}}}}");
        let steps = render("host: other", &components).unwrap();
        assert_eq!(steps["a.job"]["spec"]["template"]["spec"]["containers"][0]["image"], format!("p-{name}.n.svc"));
    }
}

#[test]
fn a_mistake_is_named_once_where_it_was_written() {
    let image = |text: &str| format!("{{name: a, app: {{image: '{text}', port: 1}}}}");
    for (vars, component, expected) in [
        ("image: i", image("${vars.imag}"), "[2].app.image: `vars` has no `imag`; did you mean `image`?"),
        ("m: {a: '${1}'}", image("${vars.m.b}"), "[2].app.image: `vars.m` has no `b`"),
        ("a: i", image("${vars}"), "name one var"),
        ("a: {b: '${db.hots}'}", image("${vars.a.b}"), "spec.vars.a.b: `db` has no output `hots`"),
        ("unread: '${1 +}'", image("i"), "spec.vars.unread: "),
        ("a: '${each}'", image("${vars.a}"), "spec.vars.a: `each` exists only"),
        ("a: '${blueprint.name}'", image("${vars.a}"), "spec.vars.a: `blueprint` exists only with spec.blueprint"),
        ("a: '${vars.b}', b: '${vars.a}'", image("${vars.b}"), "in a circle: a -> b -> a"),
        ("a: '${vars.a}'", image("i"), "in a circle: a -> a"),
        ("url: '${a.url}'", image("${vars.url}"), "a -> a"),
        ("a: '${params.n + params.host}'", image("${vars.a}"), "in `vars.a`: in `params.n + params.host`: `+`"),
        ("p: '${db.password}'", image("${vars.p}"), "[2].app.image: `db.password` is secret"),
        ("p: 'x${db.password}', n: '${size(vars.p)}'", image("i"), "spec.vars.n: `db.password` is secret and cannot"),
        ("all: '${db}'", image("${vars.all.password}"), "[2].app.image: a secret may stand only"),
        ("all: '${db}'", image("${json.encode(vars.all)}"), "a secret cannot be computed with"),
        (
            "e: {A: '${db.uri}'}",
            "{name: a, app: {image: i, env: {B: '${vars.e}'}}}".into(),
            "app.env.B: this holds a secret at A",
        ),
        ("e: {A: {B: '${db.uri}'}}", "{name: a, app: {image: i, env: '${vars.e}'}}".into(), "a secret at A.B"),
        ("e: '${db.uri}'", "{name: a, app: {image: i, env: '${vars.e}'}}".into(), "app.env: a secret may stand only"),
    ] {
        let said = render(vars, &component).expect_err(vars);
        assert!(said.contains(expected) && said.lines().count() == 1, "{vars}: {said}");
    }
}

#[test]
fn a_small_spec_cannot_grow_without_bound() {
    let chain = |count: usize, first: Value, next: &dyn Fn(String) -> Value| {
        let later = (1..count).map(|n| (format!("v{n}"), next(format!("${{vars.v{}}}", n - 1))));
        let vars = Value::from_iter(later.chain([("v0".to_owned(), first)]));
        let data = json!({"a": format!("${{size(vars.v{})}}", count - 1)});
        let component = json!({"name": "a", "resource": {"apiVersion": "v1", "kind": "ConfigMap", "data": data}});
        render_spec(json!({"vars": vars, "components": [component]})).expect_err("refused")
    };
    for (said, expected) in [
        (chain(18, json!("${platform.name}"), &|it| json!(vec![it; 9])), "cost"),
        (chain(25, json!("x".repeat(999)), &|it| it.repeat(9).into()), "cost"),
        (chain(400, json!("${platform.name}"), &|it| it.into()), "levels deep"),
        (chain(501, json!(1), &|it| it.into()), "more than 500 vars"),
    ] {
        assert!(said.contains(expected), "{expected}: {said}");
    }
    let wide = Value::from_iter((0..300).map(|n| (format!("K{n}"), format!("${{params.?p{n}}}"))));
    let app = |n| json!({"name": format!("a{n}"), "app": {"image": "i", "env": "${vars.env}"}});
    let said =
        render_spec(json!({"vars": {"env": wide}, "components": Value::from_iter((0..200).map(app))})).unwrap_err();
    assert!(said.contains("references into the spec") && said.lines().count() == 1, "{said}");
}
