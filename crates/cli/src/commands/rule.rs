//! `rule`: which rule decides when a kind is Ready, and what it says of some objects.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use platform_api::names;
use platform_engine::kube::kinds::KIND_RULE;
use platform_engine::kube::{FixedView, Object, Path, View};
use platform_inspect::cluster::{CRD, Cluster};
use platform_inspect::rules::{self, Answer, Rules, Shown, Tested};
use platform_inspect::text::clean;
use platform_inspect::view::LiveView;
use serde_json::json;

use crate::connection::Connection;
use crate::input::{self, Document, Files, Input, Problem};
use crate::manifest::{self, add_crd};
use crate::term::{self, BOLD, CYAN, DIM, Format, GREEN, Line, PLAIN, RED, YELLOW};
use crate::widgets::count;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the rule that decides about a kind, or a draft of one
    Show(Show),
    /// Judge objects, and name the clause behind each verdict
    Test(Test),
}

#[derive(clap::Args)]
pub struct Show {
    /// The kind, such as Widget.example.com
    kind: String,
    #[command(flatten)]
    files: Files,
    /// Leave out the cluster's KindRules
    #[arg(long)]
    offline: bool,
    /// Print it as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(clap::Args)]
pub struct Test {
    /// Objects in the cluster, as KIND or KIND/NAME. Without this, those in the files
    #[arg(value_name = "OBJECTS")]
    objects: Option<String>,
    #[command(flatten)]
    files: Files,
    /// Look in every namespace
    #[arg(short = 'A', long, requires = "objects")]
    all_namespaces: bool,
    /// Judge the objects in the files by the cluster's KindRules and CRDs too
    #[arg(long)]
    cluster: bool,
    /// Print the verdicts as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(command: &Command, connection: &Connection) -> Result<ExitCode> {
    match command {
        Command::Show(args) => show(args, connection),
        Command::Test(args) => test(args, connection),
    }
}

/// The rules of a cluster and of some files, and the other documents in those. `None` once their errors are shown.
fn read(files: &Files, cluster: Option<&Cluster>) -> Result<Option<(Rules, Vec<Document>)>> {
    let Input { mut documents, mut problems } = if files.paths.is_empty() { Input::default() } else { files.read()? };
    let (live, fixed) = (cluster.map(LiveView::new), view_of(&documents));
    let view = live.as_ref().map_or(&fixed as &dyn View, |live| live);
    let rules = manifest::kind_rules(&documents, view, cluster, &mut problems);
    input::report(&problems);
    rules.unread.iter().for_each(|why| term::warn(format!("the cluster's KindRules are left out: {why}")));
    documents.retain(|document| document.kind() != KIND_RULE);
    Ok((!problems.iter().any(Problem::is_error)).then_some((rules, documents)))
}

fn show(args: &Show, connection: &Connection) -> Result<ExitCode> {
    let reach = || connection.connect().and_then(|cluster| cluster.fetch("/version").map(|_| cluster));
    let warn = |error| term::warn(format!("the cluster's KindRules are left out: {error}"));
    let cluster = (!args.offline).then(reach).and_then(|cluster| cluster.map_err(warn).ok());
    let Some((rules, _)) = read(&args.files, cluster.as_ref())? else { return Ok(ExitCode::FAILURE) };
    let shown = rules.show(&rules.kind_named(&args.kind, cluster.as_ref())?, cluster.as_ref());
    args.output.map_or_else(|| term::write(&as_yaml(&shown)?), |format| format.print(&json!(shown)))?;
    Ok(ExitCode::SUCCESS)
}

/// All but the rules is a comment, so that the output can be saved, edited and applied.
fn as_yaml(Shown { kind, decided_by, keeps_proof, rules, draft }: &Shown) -> Result<String> {
    let comment = |text: String| format!("# {}\n", clean(&text));
    let beside = if *keeps_proof && decided_by.name.is_some() { ", together with the built-in proof" } else { "" };
    let mut text = comment(format!("{kind} is judged by {}{beside}.", decided_by.words));
    text.extend(decided_by.name.is_none().then(|| comment("docs/readiness.md describes it.".into())));
    for rule in rules {
        text += "---\n";
        text.extend(
            (rule.source.words != decided_by.words).then(|| comment(format!("{} adds to that.", rule.source.words))),
        );
        text.extend(rule.written_from.iter().map(|it| comment(format!("Written from {} {}.", it.source, it.version))));
        text.extend(rule.problems.iter().map(|problem| comment(format!("Broken: {problem}"))));
        text += &Format::Yaml.text(&rule.manifest)?;
    }
    if let Some(draft) = draft {
        text += "---\n# A draft. Correct it, then try it with: ";
        text += &format!("kubectl platform rule test {} -f FILE\n{}", clean(kind), Format::Yaml.text(draft)?);
    }
    Ok(text)
}

fn test(args: &Test, connection: &Connection) -> Result<ExitCode> {
    let is_empty = args.objects.is_none() && args.files.paths.is_empty();
    ensure!(!is_empty, "name objects in the cluster as KIND or KIND/NAME, or files with -f FILE");
    let cluster = (args.cluster || args.objects.is_some()).then(|| connection.connect()).transpose()?;
    cluster.as_ref().map(|it| it.fetch("/version")).transpose()?;
    let Some((rules, documents)) = read(&args.files, cluster.as_ref())? else { return Ok(ExitCode::FAILURE) };
    let objects = match args.objects.as_deref().zip(cluster.as_ref()) {
        Some((written, cluster)) => {
            let (kind, name) = written.split_once('/').map_or((written, None), |(kind, name)| (kind, Some(name)));
            ensure!(name.is_none() || !args.all_namespaces, "a name needs its namespace; leave out -A");
            let namespace = if args.all_namespaces { "" } else { &cluster.namespace };
            rules::objects(cluster, &rules.kind_named(kind, Some(cluster))?, namespace, name)?
        }
        None => objects_in(&documents)?,
    };
    let (live, fixed) = (cluster.as_ref().map(LiveView::new), view_of(&documents));
    let view = live.as_ref().map_or(&fixed as &dyn View, |live| live);
    let tested: Vec<_> = objects.iter().map(|object| rules.test(object, view)).collect();
    term::answer(args.output, json!({"items": tested}), tested.iter().flat_map(lines))?;
    live.iter().flat_map(LiveView::failures).for_each(|failure| term::warn(format!("not checked: {failure}")));
    let failed = tested.iter().filter(|it| !it.passes()).count();
    if failed > 0 {
        term::note(
            Line::new(RED, "✗").add(PLAIN, format!(" {failed} of {} did not pass", count(tested.len(), "object"))),
        );
    }
    Ok(u8::from(failed > 0).into())
}

fn objects_in(documents: &[Document]) -> Result<Vec<Arc<Object>>> {
    let errors: Vec<_> = documents.iter().filter_map(not_an_object).collect();
    input::report(&errors);
    ensure!(errors.is_empty(), "the files have {}", count(errors.len(), "error"));
    let objects = documents.iter().filter(|it| it.kind() != CRD).map(|it| Arc::new(it.value.clone().into()));
    let objects: Vec<_> = objects.collect();
    ensure!(!objects.is_empty(), "the files hold no object to judge; add some, or name a KIND in the cluster");
    Ok(objects)
}

/// A misspelt KindRule would otherwise be judged as an object, and the other objects without it.
fn not_an_object(document: &Document) -> Option<Problem> {
    let kind = document.kind();
    let is_ours = || platform_api::crds().iter().any(|crd| crd["spec"]["names"]["kind"] == *kind.name);
    let message = if !document.value["apiVersion"].is_string() || !document.value["kind"].is_string() {
        "this is not a Kubernetes object: it needs apiVersion and kind".into()
    } else if kind.name == KIND_RULE.name || kind.group == KIND_RULE.group && !is_ours() {
        format!("there is no kind {kind}; a rule is a KindRule of {}", names::API_VERSION)
    } else {
        return None;
    };
    Some(document.problem(&Path::of("kind"), message))
}

/// Most custom kinds have a status, so one whose CRD is not in the files is taken to have one.
fn view_of(documents: &[Document]) -> FixedView {
    let mut view = FixedView::expecting_status(documents.iter().map(Document::kind));
    documents.iter().for_each(|document| view.insert(document.value.clone()));
    documents.iter().for_each(|document| add_crd(&mut view, &document.value));
    view
}

fn lines(tested: &Tested) -> Vec<Line> {
    let Tested { kind, namespace, name, verdict, message, decided_by, clause, expected, .. } = tested;
    let style = match verdict {
        Answer::Ready => GREEN,
        Answer::Unverified => YELLOW,
        Answer::Progressing => CYAN,
        Answer::Failed | Answer::Broken => RED,
    };
    let place = if namespace.is_empty() { String::new() } else { format!("{namespace}/") };
    let heading = Line::new(style, format!("{:12}", format!("{verdict:?}"))).add(BOLD, format!("{place}{name}"));
    let row = |label: &str, style, text: &str| Line::new(DIM, format!("  {label:10}")).wrap(style, text, term::width());
    let mut lines = vec![heading.add(DIM, format!("  {kind}"))];
    lines.extend(row("rule", PLAIN, &decided_by.words));
    lines.extend(row("clause", PLAIN, clause).into_iter().filter(|_| !clause.is_empty()));
    lines.extend(row("message", PLAIN, message));
    lines.extend(expected.iter().filter(|_| !tested.passes()).flat_map(|it| row("expected", RED, it)));
    lines
}
