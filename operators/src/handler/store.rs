//! The variables and timers of all of one actor's keys, and how they pass through a checkpoint.
//!
//! A key is saved as a run of MessagePack values: `[processing-time timers, event-time timers]`, and then, for each
//! variable that holds something, `[name, kind]` and its contents.

use swiftwater_engine::state::{Loaded, Slot, Values, Visit};
use swiftwater_engine::{Error, Result};

use super::saved::{self, Loss};
use super::timers::Timers;
use super::{Handler, Variable, Variables};
use crate::agenda::{Agenda, NEVER};

/// Expired state is freed at whole seconds, so that a busy list costs one visit a second and not one an element.
const SWEEP_STEP: i64 = 1_000_000;

pub struct Store<H: Handler> {
    pub variables: H::State,
    pub timers: Timers,
    pub sweeps: Agenda,
    /// As of the last [`Store::measure`].
    variable_bytes: usize,
}

impl<H: Handler> Store<H> {
    pub fn new(variables: H::State) -> Self {
        Self { variables, timers: Timers::default(), sweeps: Agenda::default(), variable_bytes: 0 }
    }

    pub fn measure(&mut self) {
        self.variable_bytes = 0;
        self.variables.each(&mut |variable| self.variable_bytes += variable.bytes());
    }

    #[inline]
    pub fn enter(&mut self, slot: Slot, now: i64) {
        self.variables.each(&mut |variable| variable.enter(slot, now));
    }

    #[inline]
    pub fn leave(&mut self, slot: Slot, keep: bool) {
        self.variables.each(&mut |variable| variable.leave(keep));
        self.timers.leave(slot, keep);
    }

    /// Nothing in the slot expires before this. `None` if no variable holds anything.
    #[inline]
    pub fn expiry(&mut self, slot: Slot) -> Option<i64> {
        let mut first = None;
        self.variables.each(&mut |variable| first = variable.expiry(slot).into_iter().chain(first).min());
        first
    }

    /// Books the slot's next sweep, and says whether it holds any state or timer.
    #[inline]
    pub fn review(&mut self, slot: Slot) -> bool {
        let Some(expiry) = self.expiry(slot) else { return self.timers.of(slot).next().is_some() };
        self.sweeps.visit_by(slot, expiry.checked_add(SWEEP_STEP).map_or(NEVER, |late| late - late % SWEEP_STEP));
        true
    }

    /// `None` if there is no such variable.
    fn with_variable<T>(&mut self, name: &str, mut work: impl FnMut(&mut dyn Variable) -> T) -> Option<T> {
        let mut result = None;
        self.variables.each(&mut |variable| {
            if variable.name() == name {
                result = Some(work(variable));
            }
        });
        result
    }
}

impl<H: Handler> Values for Store<H> {
    fn push_empty(&mut self) -> Result<()> {
        self.variables.each(&mut |variable| variable.push_slot());
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        let timers = [&self.timers.processing, &self.timers.event].map(|table| Vec::from_iter(table.times(slot)));
        let mut outcome = saved::write(&timers, out);
        self.variables.each(&mut |variable| {
            if outcome.is_ok() && variable.expiry(slot).is_some() {
                outcome = saved::write(&(variable.name(), variable.kind()), out)
                    .and_then(|()| variable.save(slot, out))
                    .map_err(|error| error.context(format!("saving the state variable `{}`", variable.name())));
            }
        });
        outcome
    }

    fn load(&mut self, slot: Slot, mut rest: &[u8]) -> Result<Loaded> {
        let [processing, event]: [Vec<i64>; 2] = saved::read(&mut rest)?;
        processing.into_iter().for_each(|time| _ = self.timers.processing.change(slot, time, true));
        event.into_iter().for_each(|time| _ = self.timers.event.change(slot, time, true));
        let mut is_outdated = false;
        while !rest.is_empty() {
            let (name, kind): (String, String) = saved::read(&mut rest)?;
            let contents = saved::split_off(&mut rest)?;
            match self.with_variable(&name, |variable| load_variable(variable, slot, &kind, contents, H::DROPPED)) {
                Some(differs) => is_outdated |= differs? && !H::DROPPED.is_empty(),
                None if H::DROPPED.contains(&&*name) => is_outdated = true,
                None => return Err(gone("state variable", &name)),
            }
        }
        // What was dropped may have been all that the key held, and then a sweep removes it.
        if !self.review(slot) {
            self.sweeps.visit_by(slot, i64::MIN);
        }
        self.measure();
        Ok(if is_outdated { Loaded::Outdated } else { Loaded::AsSaved })
    }

    fn bytes(&self) -> usize {
        self.variable_bytes + self.timers.processing.bytes() + self.timers.event.bytes() + self.sweeps.bytes()
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.variables.each(&mut |variable| variable.release(slot));
        self.timers.processing.release(slot);
        self.timers.event.release(slot);
        self.sweeps.cancel(slot);
        self.measure();
        Ok(())
    }

    fn next_visit(&self, slot: Slot) -> Visit {
        let clock = self.timers.processing.visit_of(slot).min(self.sweeps.visit_of(slot));
        Visit { clock, watermark: self.timers.event.visit_of(slot) }
    }
}

/// Says whether the variable would now be saved differently.
fn load_variable(
    variable: &mut dyn Variable,
    slot: Slot,
    kind: &str,
    contents: &[u8],
    dropped: &[&str],
) -> Result<bool> {
    let name = variable.name();
    let changed = |how: String| {
        Error::checkpoint(format!("the state variable `{name}` has changed: {how}")).with_help(format!(
            "a new field must be an `Option` or have `#[serde(default)]`. Otherwise undo the change, or give the \
             variable a new name and discard the old state with `const DROPPED: &[&str] = &[\"{name}\"];`"
        ))
    };
    if kind != variable.kind() {
        return Err(changed(format!("it was saved as a {kind}, and is now a {}", variable.kind())));
    }
    variable.load(slot, contents).map_err(|error| changed(format!("its type cannot read what was saved ({error})")))?;
    let mut again = Vec::with_capacity(contents.len());
    variable.save(slot, &mut again)?;
    if again == contents {
        return Ok(false);
    }
    match saved::find_loss(name, contents, &again, dropped)? {
        None => Ok(true),
        Some(Loss::Field(path)) => Err(gone("field", &path)),
        Some(Loss::Changed { path, was, is }) if was == is => {
            Err(changed(format!("`{path}` was saved as {was} that its new type would alter")))
        }
        Some(Loss::Changed { path, was, is }) => Err(changed(format!("`{path}` was saved as {was}, and is now {is}"))),
    }
}

fn gone(what: &str, path: &str) -> Error {
    Error::checkpoint(format!("the {what} `{path}` is gone from the handler, and what it holds would be lost"))
        .with_help(format!("put it back, or discard it with `const DROPPED: &[&str] = &[\"{path}\"];` in the handler"))
}
