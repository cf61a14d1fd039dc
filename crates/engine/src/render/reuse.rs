//! Keeping expansions from one render to the next. A change in the cluster concerns few of a Platform's components, and
//! an expansion is a pure function of what it read, so the others need not be made again.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::draft::Outputs;
use super::scope::{Binding, Scope};
use crate::compile::Compiled;
use crate::expr::{Data, Piece};
use crate::kube::{Kind, Object, ObjectKey, Seen, Selection, Served, Trouble, View};
use crate::model::{SecretKey, Step};

/// The expansions of one Platform's last render, under one [`Access`](crate::access::Access). It only saves time: a
/// render gives the same with an empty one.
#[derive(Default)]
pub struct Reuse {
    basis: Option<Basis>,
    /// By the place of their first step.
    units: HashMap<usize, (Reading, Arc<Expanded>)>,
}

/// The steps of one component or item, and what it gives to those after it.
pub(super) struct Expanded {
    pub steps: Vec<Step>,
    pub outputs: Outputs,
    pub composed: Vec<(SecretKey, Vec<Piece>)>,
    /// A kind could not be read, which makes the steps a guess.
    pub is_guess: bool,
    /// What its expressions took of the budget.
    pub cost: usize,
}

/// The inputs that all of a Platform's expansions share. If one changes, nothing is reused.
struct Basis {
    program: Arc<()>,
    /// The Platform's UID and generation.
    spec: (Option<String>, Option<i64>),
    variables: [Data; 2],
}

/// The inputs of one expansion.
struct Reading {
    group: usize,
    each: Option<Data>,
    bindings: Vec<(usize, Binding)>,
    composed: BTreeMap<SecretKey, Vec<Piece>>,
    answers: Vec<Answer>,
}

impl Reuse {
    /// Forgets what was made from another spec.
    pub(super) fn begin(&mut self, scope: &Scope, platform: &platform_api::Platform) {
        let basis = Basis {
            program: scope.program.identity.clone(),
            spec: (platform.metadata.uid.clone(), platform.metadata.generation),
            variables: [scope.platform.clone(), scope.params.clone()],
        };
        let is_same = |known: &Basis| {
            Arc::ptr_eq(&known.program, &basis.program)
                && known.spec == basis.spec
                && known.variables == basis.variables
        };
        if !self.basis.as_ref().is_some_and(is_same) {
            *self = Self { basis: Some(basis), units: HashMap::new() };
        }
    }

    /// The expansion that began at a place, if all that it read is unchanged. The view is asked only what expanding
    /// again would ask, so the caller follows the same objects either way.
    pub(super) fn get(
        &self,
        start: usize,
        each: Option<&Data>,
        scope: &Scope,
        view: &dyn View,
    ) -> Option<Arc<Expanded>> {
        let (read, expanded) = self.units.get(&start)?;
        let holds = read.group == scope.bindings.len()
            && read.each.as_ref() == each
            && read.bindings.iter().all(|(group, binding)| scope.bindings.get(*group) == Some(binding))
            && read.composed == scope.composed
            && read.answers.iter().all(|answer| answer.holds(view));
        holds.then(|| expanded.clone())
    }

    /// Keeps an expansion, unless it read something that `view` could not record.
    pub(super) fn keep(
        &mut self,
        start: usize,
        compiled: &Compiled,
        each: Option<Data>,
        scope: &Scope,
        view: RecordingView,
        expanded: &Arc<Expanded>,
    ) {
        if view.volatile.get() {
            return;
        }
        let read = scope.reads(&compiled.body).into_iter();
        let bindings = read.filter_map(|group| Some((group, scope.bindings.get(group)?.clone()))).collect();
        let (composed, answers) = (scope.composed.clone(), view.answers.into_inner());
        self.units.insert(
            start,
            (Reading { group: scope.bindings.len(), each, bindings, composed, answers }, expanded.clone()),
        );
    }
}

/// A question to the view, and its answer.
enum Answer {
    Served(Kind, Served),
    Child(ObjectKey, Seen),
    Get(ObjectKey, Seen),
    Schema(Kind, String, Option<Arc<Value>>),
}

impl Answer {
    fn holds(&self, view: &dyn View) -> bool {
        match self {
            Self::Served(kind, answer) => view.served(kind) == *answer,
            Self::Child(key, answer) => view.child(key) == *answer,
            Self::Get(key, answer) => view.get(key) == *answer,
            Self::Schema(kind, version, answer) => view.schema(kind, version) == *answer,
        }
    }
}

/// A view that notes what it is asked.
pub(super) struct RecordingView<'a> {
    view: &'a dyn View,
    answers: RefCell<Vec<Answer>>,
    /// The expansion has read something that is not recorded, so it cannot be reused.
    pub volatile: Cell<bool>,
}

impl<'a> RecordingView<'a> {
    pub fn new(view: &'a dyn View) -> Self {
        Self { view, answers: RefCell::default(), volatile: Cell::new(false) }
    }

    fn noted<T: Clone>(&self, answer: T, note: impl FnOnce(T) -> Answer) -> T {
        self.answers.borrow_mut().push(note(answer.clone()));
        answer
    }

    fn unnoted(&self) -> &dyn View {
        self.volatile.set(true);
        self.view
    }
}

impl View for RecordingView<'_> {
    fn served(&self, kind: &Kind) -> Served {
        let earlier = self.answers.borrow().iter().find_map(|answer| match answer {
            Answer::Served(asked, served) if asked == kind => Some(served.clone()),
            _ => None,
        });
        earlier.unwrap_or_else(|| self.noted(self.view.served(kind), |it| Answer::Served(kind.clone(), it)))
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        self.noted(self.view.child(key), |it| Answer::Child(key.clone(), it))
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        self.noted(self.view.get(key), |it| Answer::Get(key.clone(), it))
    }

    fn schema(&self, kind: &Kind, version: &str) -> Option<Arc<Value>> {
        self.noted(self.view.schema(kind, version), |it| Answer::Schema(kind.clone(), version.into(), it))
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.unnoted().read(key)
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>> {
        self.unnoted().select(selection)
    }

    fn warnings(&self, about: &Object) -> Option<Vec<Arc<Object>>> {
        self.unnoted().warnings(about)
    }

    fn trouble(&self, kind: &Kind) -> Option<Trouble> {
        self.unnoted().trouble(kind)
    }
}
