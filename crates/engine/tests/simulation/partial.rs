//! Checks that a partial pass never asks for a write that a full pass would not.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use platform_api::{Platform, names};
use platform_engine::BUILT_IN;
use platform_engine::compile::Program;
use platform_engine::expr::Budget;
use platform_engine::kube::{Found, Kind, ObjectKey, Seen, Selection, Served, View};
use platform_engine::plan::{LastPass, Memory, Plan};
use platform_engine::problem::Problem;
use platform_engine::render::Inputs;

use crate::cluster::Cluster;
use crate::oracle::{Check, Violation, ensure};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Question {
    Served(Kind),
    Child(ObjectKey),
    Get(ObjectKey),
    Read(ObjectKey),
    Select(Selection),
}

#[derive(PartialEq)]
enum Answer {
    Served(Served),
    Seen(Seen),
    Found(Found),
}

/// Each question's answer, and the components that have asked it.
type Asked = HashMap<Question, (Answer, BTreeSet<Option<usize>>)>;

/// What the last pass has left, with the Platform that it was for.
#[derive(Default)]
pub struct Partial(Option<(LastPass, Asked, Platform)>);

impl Question {
    fn ask(&self, cluster: &Cluster) -> Answer {
        let reads = cluster.reads.get();
        let answer = match self {
            Self::Served(kind) => Answer::Served(cluster.served(kind)),
            Self::Child(key) => Answer::Seen(cluster.child(key)),
            Self::Get(key) => Answer::Seen(cluster.get(key)),
            Self::Read(key) => Answer::Seen(cluster.read(key)),
            Self::Select(selection) => Answer::Found(cluster.select(selection)),
        };
        cluster.reads.set(reads);
        answer
    }
}

struct Recorder<'a> {
    cluster: &'a Cluster,
    focus: Cell<Option<usize>>,
    asked: RefCell<Asked>,
}

impl<'a> Recorder<'a> {
    fn new(cluster: &'a Cluster, asked: Asked) -> Self {
        Self { cluster, focus: Cell::new(None), asked: asked.into() }
    }

    fn note(&self, question: Question) -> &Cluster {
        let mut asked = self.asked.borrow_mut();
        let (_, askers) = asked.entry(question).or_insert_with_key(|it| (it.ask(self.cluster), BTreeSet::new()));
        askers.insert(self.focus.get());
        self.cluster
    }
}

impl View for Recorder<'_> {
    fn served(&self, kind: &Kind) -> Served {
        self.note(Question::Served(kind.clone())).served(kind)
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        self.note(Question::Child(key.clone())).child(key)
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        self.note(Question::Get(key.clone())).get(key)
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.note(Question::Read(key.clone())).read(key)
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<platform_engine::object::Object>>> {
        self.note(Question::Select(selection.clone())).select(selection)
    }

    fn focus(&self, component: Option<usize>) {
        self.focus.set(component);
    }
}

/// A Platform without what the controller itself writes.
fn as_written(platform: &Platform) -> Platform {
    let mut platform = Platform { status: None, ..platform.clone() };
    platform.metadata.annotations.get_or_insert_default().remove(names::LEDGER);
    platform
}

impl Partial {
    /// Makes a full pass, and says whether a partial one could have stood in for it.
    pub fn plan(
        &mut self,
        program: Result<&Program, &[Problem]>,
        inputs: Inputs,
        cluster: &Cluster,
        memory: &mut Memory,
    ) -> Result<(Plan, bool), Violation> {
        let platform = as_written(inputs.platform);
        let partial = self.0.take().filter(|(.., before)| *before == platform).and_then(|(last, mut asked, _)| {
            let mut affected = BTreeSet::new();
            for (question, (answer, askers)) in &mut asked {
                if std::mem::replace(answer, question.ask(cluster)) != *answer {
                    affected.extend(askers.iter().copied());
                }
            }
            let (view, reads) = (&Recorder::new(cluster, asked), cluster.reads.get());
            let (state, affected) =
                ((&mut memory.clone(), &mut Budget::default()), affected.into_iter().collect::<Option<_>>()?);
            let advance =
                BUILT_IN.advance(program.ok()?, Inputs { view, ..inputs }, &Default::default(), state, last, affected);
            cluster.reads.set(reads);
            Some((advance?, view.asked.take()))
        });
        let view = &Recorder::new(cluster, Asked::new());
        let (plan, last) = BUILT_IN.plan_within(
            program,
            Inputs { view, ..inputs },
            &Default::default(),
            memory,
            &mut Budget::default(),
        );
        let Some((advance, asked)) = partial else {
            self.0 = last.map(|last| (last, view.asked.take(), platform));
            return Ok((plan, false));
        };
        let all = Vec::from_iter(plan.writes.iter().map(|write| format!("{write:?}")));
        let extra = advance.writes.iter().find(|write| !all.contains(&format!("{write:?}")));
        ensure(extra.is_none(), Check::ShortCut, || format!("only a partial pass would send {extra:?}"))?;
        // Go on from the partial pass where it has found everything, so that runs of several are tried too.
        self.0 = match advance.writes.len() == all.len() && last.is_some() {
            true => Some((advance.last, asked, platform)),
            false => last.map(|last| (last, view.asked.take(), platform)),
        };
        Ok((plan, true))
    }
}
