//! Random specs, and random edits of them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use platform_api::Adopt;

use crate::names::{ITEMS, Id, Item};
use crate::spec::{BAD, Component, Placement, Policy, Spec, Type, Wording};

const MOST_COMPONENTS: u8 = 7;

fn one_in(cases: u8, random: &mut Rng) -> bool {
    random.u8(..cases) == 0
}

/// The type that each component's name keeps for a whole run.
pub fn types(random: &mut Rng) -> Vec<Type> {
    use Type::*;
    let jobs = [JobOnChange, JobOnChange, JobOnce, JobByKey];
    let any = [Widget, Widget, Config, App, App, Secret, Postgres, Kafka, JobOnChange, JobOnce, JobByKey, ResourceJob];
    let mut types: Vec<_> = (0..random.u8(2..=MOST_COMPONENTS)).map(|_| random.choice(any).unwrap()).collect();
    // Restores and `backupFirst` need a database with a job after it, which chance alone seldom gives.
    if one_in(3, random) {
        let database = random.usize(..types.len() - 1).min(1);
        (types[database], types[database + 1]) = (Postgres, random.choice(jobs).unwrap());
    }
    // Nothing may depend on a `BeforeDelete` job, so it comes last.
    types.extend(one_in(3, random).then_some(Hook));
    types
}

fn items(random: &mut Rng) -> Vec<Item> {
    let mut items = ITEMS.to_vec();
    random.shuffle(&mut items);
    items.truncate(random.usize(1..=2));
    items
}

fn policy(random: &mut Rng) -> Option<Policy> {
    random.choice([None, None, Some(Policy::Delete), Some(Policy::Delete), Some(Policy::Retain)]).flatten()
}

fn adopt(random: &mut Rng) -> Option<Adopt> {
    random.choice([None, None, None, None, Some(Adopt::IfPresent), Some(Adopt::Required)]).flatten()
}

fn placement(random: &mut Rng) -> Placement {
    random.choice([Placement::Home, Placement::OtherNamespace, Placement::NamespacePerItem]).unwrap()
}

fn wording(random: &mut Rng) -> Wording {
    random.choice([Wording::Literal, Wording::Parameters, Wording::LiveStatus]).unwrap()
}

impl Spec {
    pub fn random(types: &[Type], random: &mut Rng) -> Self {
        let mut spec = Self { offboard: random.bool(), has_account: !one_in(3, random), ..Self::default() };
        for (id, type_) in (0..).zip(types) {
            spec.add(id, *type_, random);
        }
        if random.bool() {
            spec.release_blueprint(random);
        }
        spec
    }

    fn add(&mut self, id: Id, type_: Type, random: &mut Rng) {
        let is_database = |other: &Id| self.components[other].type_ == Type::Postgres;
        let earlier = self.components.keys().copied().filter(|other| *other < id);
        let needs = earlier.filter(|other| random.bool() || is_database(other) && random.bool()).collect();
        let has_items = match type_ {
            Type::Kafka | Type::Hook => false,
            Type::Postgres => one_in(8, random),
            _ => one_in(3, random),
        };
        let component = Component {
            needs,
            reads: random.bool(),
            policy: policy(random).filter(|_| type_.holds_data()),
            entries: random.u8(..2),
            items: has_items.then(|| items(random)),
            wording: wording(random),
            placement: if type_.is_resource() && self.has_account { placement(random) } else { Placement::Home },
            adopt: adopt(random).filter(|_| type_.is_adoptable()),
            backups: (type_ == Type::Postgres || type_.is_job()) && type_ != Type::Hook && !one_in(4, random),
            names_archive: type_ == Type::Postgres && one_in(8, random),
            provided: type_ == Type::Postgres && one_in(6, random),
            ..Component::plain(type_)
        };
        self.components.insert(id, component);
    }

    /// One edit of the Platform. It changes up to three components, and up to three things about each.
    pub fn edit(&mut self, types: &[Type], random: &mut Rng) {
        // Little happens in these three states, so an edit seldom enters them and usually leaves them.
        (self.suspend, self.invalid) = (one_in(25, random), one_in(25, random));
        self.hibernate = one_in(if self.hibernate { 2 } else { 25 }, random);
        for _ in 0..random.u8(1..4) {
            let id = random.u8(..types.len() as u8);
            for _ in 0..random.choice([1, 1, 2, 3]).unwrap() {
                self.change(id, types[usize::from(id)], random);
            }
        }
        if self.blueprint.is_some() && one_in(5, random) {
            self.release_blueprint(random);
        }
    }

    /// The edit that comes a moment before the deletion, and that the controller may never have acted on.
    pub fn edit_at_last(&mut self, types: &[Type], random: &mut Rng) {
        self.edit(types, random);
        self.invalid = random.bool();
    }

    /// Changes one thing about one component.
    fn change(&mut self, id: Id, type_: Type, random: &mut Rng) {
        let other = random.choice(self.components.keys().copied().filter(|other| *other < id).collect::<Vec<_>>());
        let Some(it) = self.components.get_mut(&id) else { return self.add(id, type_, random) };
        match (random.u8(..30), other) {
            (21.., _) if it.provided => it.provided = false,
            (28.., _) if type_.can_be_provided() => it.provided = true,
            (14..=15, _) if type_ == Type::Hook => {}
            (0..=2, _) => self.remove(id),
            (3..=5, Some(other)) => it.needs = &it.needs ^ &BTreeSet::from([other]),
            (6..=7, _) => it.enabled ^= true,
            (8..=11, _) if !it.enabled => it.enabled = true,
            (8..=9, _) if type_.holds_data() => it.policy = policy(random),
            (10..=11, _) if type_.is_resource() && self.has_account => it.placement = placement(random),
            (12..=13, _) => (it.entries, it.replicas) = (random.u8(..3), random.u8(1..4)),
            (14, _) if type_.is_adoptable() => it.adopt = adopt(random),
            (14, _) if type_.is_job() => it.backups ^= true,
            (15, _) if type_ != Type::Kafka => it.items = it.items.is_none().then(|| items(random)),
            (16..=20, _) if it.items.is_some() => it.change_items(random),
            (16..=22, _) if type_ == Type::Postgres && it.backups => {
                // Usually a new restore, and sometimes the way back to the Cluster before.
                let number = it.restore.unwrap_or(0);
                it.restore = Some(if one_in(5, random) { number.saturating_sub(1) } else { number + 1 });
                it.restore.take_if(|number| *number == 0);
            }
            _ if type_ == Type::Secret => it.entries = random.u8(..3),
            (23, _) => it.version = BAD,
            _ => it.version = random.u8(..BAD),
        }
    }

    fn remove(&mut self, id: Id) {
        self.components.remove(&id);
        self.components.values_mut().for_each(|it| it.needs.retain(|other| *other != id));
    }

    /// Moves most components into the Blueprint as they are, so that they need no patch. The rest are the Platform's
    /// own.
    fn release_blueprint(&mut self, random: &mut Rng) {
        let shared = self.components.keys().filter(|_| !one_in(4, random));
        self.blueprint = Some(shared.map(|id| (*id, self.component_json(*id))).collect::<BTreeMap<_, _>>());
    }

    /// Says the same in other words: items in reverse, another [`Wording`], and patches moved into the Blueprint.
    pub fn rephrase(&mut self, random: &mut Rng) {
        for component in self.components.values_mut() {
            component.items.iter_mut().for_each(|items| items.reverse());
            component.wording = wording(random);
        }
        if self.blueprint.is_some() {
            self.release_blueprint(random);
        }
    }
}

impl Component {
    fn change_items(&mut self, random: &mut Rng) {
        let (items, item) = (self.items.get_or_insert_default(), random.choice(ITEMS).unwrap());
        match random.u8(..6) {
            0 => random.shuffle(items),
            1 => self.skipped_item = self.skipped_item.is_none().then_some(item),
            _ if items.contains(&item) => items.retain(|other| *other != item),
            _ => items.insert(random.usize(..=items.len()), item),
        }
    }
}
