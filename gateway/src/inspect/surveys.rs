//! Surveys that pollers share, so that many open dashboards cost the cluster no more than one.
//!
//! A survey is run by whoever awaits it. So nothing runs while nobody asks, and if the client that began
//! one goes away, another that is waiting begins anew.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use rootcast::Node;
use rootcast_clock::Instant;
use tokio::sync::OnceCell;

use super::cluster::Findings;
use crate::{Problem, site::lock};

/// How long after its end a survey is given to those who ask.
const FRESH: Duration = Duration::from_millis(400);
/// For how many topics one may be running or fresh.
const MAX_TOPICS: usize = 16;

type Slot = Arc<OnceCell<(Instant, Arc<Findings>)>>;

#[derive(Default)]
pub(super) struct Surveys(Mutex<HashMap<Option<String>, Slot>>);

impl Surveys {
    pub async fn get(
        &self,
        node: &Node,
        topic: Option<String>,
        timeout: Duration,
    ) -> Result<Arc<Findings>, Problem> {
        let slot = self.slot(topic.clone())?;
        let run = async || {
            let survey = node.survey(topic.as_deref(), timeout).await?;
            Ok::<_, Problem>((Instant::now(), Arc::new(Findings::new(&survey))))
        };
        Ok(slot.get_or_try_init(run).await?.1.clone())
    }

    fn slot(&self, topic: Option<String>) -> Result<Slot, Problem> {
        let mut slots = lock(&self.0);
        slots.retain(|_, slot| match slot.get() {
            Some((ended, _)) => ended.elapsed() < FRESH,
            None => Arc::strong_count(slot) > 1,
        });
        if slots.len() >= MAX_TOPICS && !slots.contains_key(&topic) {
            return Err(Problem::too_many(format_args!(
                "{MAX_TOPICS} topics are being surveyed; try again in a second"
            )));
        }
        Ok(slots.entry(topic).or_default().clone())
    }
}
