//! The custom filters, indexes and triggers that a node knows by name.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use rootcast_engine::custom_filters::{
    CodeRegistry, IndexCode, NamedParameters, SharedFilter, TriggerCode,
};

use super::{
    filter::{CustomFilter, FilterIndex, TypedIndex, describe_failure, erase},
    parameters::decode,
    trigger::{Firing, Trigger},
};
use crate::{BoxError, Content, Error, support::panics::catch_panic, types::error::abridged};

type Constructor<T, E> = fn(&NamedParameters) -> Result<T, E>;
type IndexConstructor = fn() -> Box<dyn IndexCode<Content>>;

#[derive(Clone, Default)]
pub(crate) struct Registry {
    filters: BTreeMap<String, Constructor<SharedFilter<Content>, String>>,
    indexes: BTreeMap<String, IndexConstructor>,
    triggers: BTreeMap<String, Constructor<TriggerCode<Content>, BoxError>>,
}

impl Registry {
    pub(crate) fn add_filter<F: CustomFilter>(&mut self, name: &str) {
        self.filters.insert(name.into(), |it| erase(&it.name, || decode::<F>(&it.parameters)));
        self.indexes.remove(name);
    }

    pub(crate) fn add_index<F: CustomFilter, I: FilterIndex<F>>(&mut self, name: &str) {
        self.indexes.insert(name.into(), || Box::new(TypedIndex(I::default(), PhantomData::<F>)));
    }

    pub(crate) fn add_trigger<T: Trigger>(&mut self, name: &str) {
        self.triggers.insert(name.into(), |named| {
            let trigger = decode::<T>(&named.parameters)?;
            Ok(Box::new(move |run| {
                let mut firing = Firing(run);
                catch_panic("a trigger", || trigger.fire(&mut firing)).map(|()| firing.0)
            }))
        });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.filters.is_empty() && self.triggers.is_empty()
    }

    pub(crate) fn build_filter(
        &self,
        named: &NamedParameters,
    ) -> Result<SharedFilter<Content>, Error> {
        let unknown = || Err(describe_failure(&named.name, "it is not registered on this node"));
        let built = self.filters.get(&named.name).map_or_else(unknown, |make| make(named));
        built.map_err(Error::bad_interest)
    }
}

impl CodeRegistry<Content> for Registry {
    fn filter(&self, named: &NamedParameters) -> Option<SharedFilter<Content>> {
        self.build_filter(named).ok()
    }

    fn index(&self, name: &str) -> Option<Box<dyn IndexCode<Content>>> {
        catch_panic("a filter's index", self.indexes.get(name)?)
    }

    fn trigger(&self, named: &NamedParameters) -> Option<TriggerCode<Content>> {
        let (name, make) = self.triggers.get_key_value(&named.name)?;
        let warn =
            |error: &_| tracing::warn!("the trigger {name:?} cannot run: {}", abridged(error));
        catch_panic("a trigger", || make(named))?.inspect_err(warn).ok()
    }

    fn has_triggers(&self) -> bool {
        !self.triggers.is_empty()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.filters.keys()).entries(self.triggers.keys()).finish()
    }
}
