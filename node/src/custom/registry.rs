//! The custom filters and triggers that a node knows by name, with their types erased.
//!
//! Every call into a custom filter goes through here, and catches its panic.

use std::{any::Any, collections::BTreeMap, fmt, marker::PhantomData, sync::Arc};

use rootcast_engine::{Pattern, excerpt};
use rootcast_filter::Truth;

use super::{
    CustomFilter, FilterIndex, Firing, NamedParameters, Trigger, encode,
    wire::{CustomFilterSpec, decode},
};
use crate::{
    BoxError, Content, Error,
    error::abridged,
    filter::{FilterInput, covers_topic},
    panics::catch_panic,
};

pub(super) type AnyTrigger = Box<dyn Fn(&mut Firing<'_>) + Send + Sync>;
type Constructor<T> = fn(&[u8]) -> Result<T, BoxError>;

#[derive(Clone, Default)]
pub(crate) struct Registry {
    filters: BTreeMap<String, Constructor<Arc<dyn AnyFilter>>>,
    indexes: BTreeMap<String, fn() -> Box<dyn AnyIndex>>,
    triggers: BTreeMap<String, Constructor<AnyTrigger>>,
}

impl Registry {
    pub(crate) fn add_filter<F: CustomFilter>(&mut self, name: &str) {
        self.filters.insert(name.into(), |parameters| Ok(Arc::new(decode::<F>(parameters)?)));
        self.indexes.remove(name);
    }

    pub(crate) fn add_index<F: CustomFilter, I: FilterIndex<F>>(&mut self, name: &str) {
        self.indexes.insert(name.into(), || Box::new(TypedIndex(I::default(), PhantomData::<F>)));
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

    pub(crate) fn filter(&self, named: &NamedParameters) -> Result<ErasedFilter, Error> {
        ErasedFilter::new(&named.name, || {
            let make = self.filters.get(&named.name).ok_or("it is not registered on this node")?;
            make(&named.parameters)
        })
    }

    /// Builds another node's filter. `None` if it cannot be built here, or has another grammar
    /// here.
    pub(super) fn remote_filter(&self, spec: &CustomFilterSpec) -> Option<ErasedFilter> {
        self.filter(&spec.named).ok().filter(|custom| custom.grammar() == spec.grammar)
    }

    pub(super) fn index(&self, name: &str) -> Option<Box<dyn AnyIndex>> {
        catch_panic("a filter's index", self.indexes.get(name)?)
    }

    pub(super) fn trigger(
        &self,
        NamedParameters { name, parameters }: &NamedParameters,
    ) -> Option<AnyTrigger> {
        let make = self.triggers.get(name)?;
        let trigger = catch_panic("a trigger", || make(parameters))?;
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
pub(crate) struct ErasedFilter(Arc<ErasedFilterInner>);

struct ErasedFilterInner {
    filter: Arc<dyn AnyFilter>,
    named: NamedParameters,
    /// Sorted.
    topics: Vec<Pattern>,
}

impl ErasedFilter {
    fn new(
        name: &str,
        make: impl FnOnce() -> Result<Arc<dyn AnyFilter>, BoxError>,
    ) -> Result<Self, Error> {
        let instance = || -> Result<_, BoxError> {
            let filter = make()?;
            let named = NamedParameters { name: name.into(), parameters: filter.parameters()? };
            let wire = |text: &String| -> Result<_, BoxError> {
                Ok(rootcast_engine::Settings::lan().pattern(text)?)
            };
            let mut topics = filter.topics().iter().map(wire).collect::<Result<Vec<_>, _>>()?;
            topics.sort();
            topics.dedup();
            Ok(Self(Arc::new(ErasedFilterInner { filter, named, topics })))
        };
        catch_panic("a custom filter", instance)
            .unwrap_or_else(|| Err("it panicked".into()))
            .map_err(|cause| {
                Error::bad_interest(format!("the custom filter \"{}\": {cause}", excerpt(name)))
            })
    }

    pub(crate) fn updated(&self, update: &[u8]) -> Result<Self, Error> {
        Self::new(&self.0.named.name, || self.0.filter.updated(update))
    }

    pub(crate) fn evaluate(&self, input: &FilterInput<'_>) -> Truth {
        let matches = || self.0.filter.matches(input.topic, input.content);
        match catch_panic("a custom filter", || covers_topic(self.topics(), input) && matches()) {
            Some(true) => Truth::True,
            Some(false) => Truth::False,
            None => Truth::NotEvaluable,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.0.named.name
    }

    pub(crate) fn spec(&self) -> CustomFilterSpec {
        CustomFilterSpec { named: self.0.named.clone(), grammar: self.grammar().into() }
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
    fn set(&mut self, key: u64, filter: &ErasedFilter, is_present: bool) -> Option<()>;
    fn candidates(&self, input: &FilterInput<'_>) -> Option<Vec<u64>>;
}

struct TypedIndex<I, F>(I, PhantomData<F>);

impl<F: CustomFilter, I: FilterIndex<F>> AnyIndex for TypedIndex<I, F> {
    fn set(&mut self, key: u64, filter: &ErasedFilter, is_present: bool) -> Option<()> {
        let filter = filter.downcast()?;
        catch_panic("a filter's index", || match is_present {
            true => self.0.insert(key, filter),
            false => self.0.remove(key, filter),
        })
    }

    fn candidates(&self, input: &FilterInput<'_>) -> Option<Vec<u64>> {
        catch_panic("a filter's index", || self.0.candidates(input.topic, input.content))
    }
}
