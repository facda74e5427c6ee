//! The custom filters and triggers that a node knows by name, with their types erased.
//!
//! Every call into a custom filter goes through here, and catches its panic.

use std::{any::Any, collections::BTreeMap, fmt, marker::PhantomData, sync::Arc};

use rootcast_engine::{Pattern, excerpt};
use rootcast_filter::Truth;

use super::{
    CustomFilter, FilterIndex, Firing, Named, Trigger, encode,
    wire::{Told, decode},
};
use crate::{
    BoxError, Content, Error,
    error::abridged,
    filter::{Candidate, cares},
    guard::guarded,
};

pub(super) type AnyTrigger = Box<dyn Fn(&mut Firing<'_>) + Send + Sync>;
type Make<T> = fn(&[u8]) -> Result<T, BoxError>;

#[derive(Clone, Default)]
pub(crate) struct Registry {
    filters: BTreeMap<String, Make<Arc<dyn AnyFilter>>>,
    indexes: BTreeMap<String, fn() -> Box<dyn AnyIndex>>,
    triggers: BTreeMap<String, Make<AnyTrigger>>,
}

impl Registry {
    pub(crate) fn add_filter<F: CustomFilter>(&mut self, name: &str) {
        self.filters.insert(name.into(), |parameters| Ok(Arc::new(decode::<F>(parameters)?)));
        self.indexes.remove(name);
    }

    pub(crate) fn add_index<F: CustomFilter, I: FilterIndex<F>>(&mut self, name: &str) {
        self.indexes.insert(name.into(), || Box::new(Typed(I::default(), PhantomData::<F>)));
    }

    pub(crate) fn add_trigger<T: Trigger>(&mut self, name: &str) {
        self.triggers.insert(name.into(), |parameters| {
            let trigger = decode::<T>(parameters)?;
            Ok(Box::new(move |firing| trigger.fire(firing)))
        });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.filters.is_empty() && self.triggers.is_empty()
    }

    pub(crate) fn has_triggers(&self) -> bool {
        !self.triggers.is_empty()
    }

    pub(crate) fn filter(&self, named: &Named) -> Result<Custom, Error> {
        Custom::new(&named.name, || {
            let make = self.filters.get(&named.name).ok_or("it is not registered on this node")?;
            make(&named.parameters)
        })
    }

    /// Another node's filter, unless this one lacks it or would give it another meaning.
    pub(super) fn told(&self, told: &Told) -> Option<Custom> {
        self.filter(&told.named).ok().filter(|custom| custom.grammar() == told.grammar)
    }

    pub(super) fn index(&self, name: &str) -> Option<Box<dyn AnyIndex>> {
        guarded("a filter's index", self.indexes.get(name)?)
    }

    pub(super) fn trigger(&self, Named { name, parameters }: &Named) -> Option<AnyTrigger> {
        let make = self.triggers.get(name)?;
        let trigger = guarded("a trigger", || make(parameters))?;
        let warn =
            |error: &_| tracing::warn!("the trigger {name:?} cannot run: {}", abridged(error));
        trigger.inspect_err(warn).ok()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.filters.keys()).entries(self.triggers.keys()).finish()
    }
}

/// A custom filter with its parameters. It never changes: an update makes another.
#[derive(Clone)]
pub(crate) struct Custom(Arc<Instance>);

struct Instance {
    filter: Arc<dyn AnyFilter>,
    named: Named,
    /// Sorted.
    topics: Vec<Pattern>,
}

impl Custom {
    fn new(
        name: &str,
        make: impl FnOnce() -> Result<Arc<dyn AnyFilter>, BoxError>,
    ) -> Result<Self, Error> {
        let instance = || -> Result<_, BoxError> {
            let filter = make()?;
            let named = Named { name: name.into(), parameters: filter.parameters()? };
            let wire = |text: &String| -> Result<_, BoxError> {
                Ok(rootcast_engine::Settings::lan().pattern(text)?)
            };
            let mut topics = filter.topics().iter().map(wire).collect::<Result<Vec<_>, _>>()?;
            topics.sort();
            topics.dedup();
            Ok(Self(Arc::new(Instance { filter, named, topics })))
        };
        guarded("a custom filter", instance).unwrap_or_else(|| Err("it panicked".into())).map_err(
            |cause| {
                Error::bad_interest(format!("the custom filter \"{}\": {cause}", excerpt(name)))
            },
        )
    }

    pub(crate) fn updated(&self, update: &[u8]) -> Result<Self, Error> {
        Self::new(&self.0.named.name, || self.0.filter.updated(update))
    }

    pub(crate) fn evaluate(&self, candidate: &Candidate<'_>) -> Truth {
        let matches = || self.0.filter.matches(candidate.topic, candidate.content);
        match guarded("a custom filter", || cares(self.topics(), candidate) && matches()) {
            Some(true) => Truth::True,
            Some(false) => Truth::False,
            None => Truth::NotEvaluable,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.0.named.name
    }

    pub(crate) fn told(&self) -> Told {
        Told { named: self.0.named.clone(), grammar: self.grammar().into() }
    }

    pub(crate) fn topics(&self) -> &[Pattern] {
        &self.0.topics
    }

    pub(crate) fn grammar(&self) -> &'static str {
        self.0.filter.grammar()
    }

    pub(crate) fn downcast<F: CustomFilter>(&self) -> Option<&F> {
        (&*self.0.filter as &dyn Any).downcast_ref()
    }
}

trait AnyFilter: Any + Send + Sync {
    fn matches(&self, topic: &str, content: &Content) -> bool;
    fn updated(&self, update: &[u8]) -> Result<Arc<dyn AnyFilter>, BoxError>;
    fn parameters(&self) -> Result<Vec<u8>, BoxError>;
    fn topics(&self) -> Vec<String>;
    fn grammar(&self) -> &'static str;
}

impl<F: CustomFilter> AnyFilter for F {
    fn matches(&self, topic: &str, content: &Content) -> bool {
        CustomFilter::matches(self, topic, content)
    }

    fn updated(&self, update: &[u8]) -> Result<Arc<dyn AnyFilter>, BoxError> {
        let mut filter = self.clone();
        filter.update(decode(update)?)?;
        Ok(Arc::new(filter))
    }

    fn parameters(&self) -> Result<Vec<u8>, BoxError> {
        Ok(encode(self)?)
    }

    fn topics(&self) -> Vec<String> {
        CustomFilter::topics(self)
    }

    fn grammar(&self) -> &'static str {
        F::GRAMMAR
    }
}

/// Each method gives `None` if the index panicked.
pub(super) trait AnyIndex: Send {
    fn set(&mut self, key: u64, filter: &Custom, is_present: bool) -> Option<()>;
    fn candidates(&self, candidate: &Candidate<'_>) -> Option<Vec<u64>>;
}

struct Typed<I, F>(I, PhantomData<F>);

impl<F: CustomFilter, I: FilterIndex<F>> AnyIndex for Typed<I, F> {
    fn set(&mut self, key: u64, filter: &Custom, is_present: bool) -> Option<()> {
        let filter = filter.downcast()?;
        guarded("a filter's index", || match is_present {
            true => self.0.insert(key, filter),
            false => self.0.remove(key, filter),
        })
    }

    fn candidates(&self, candidate: &Candidate<'_>) -> Option<Vec<u64>> {
        guarded("a filter's index", || self.0.candidates(candidate.topic, candidate.content))
    }
}
