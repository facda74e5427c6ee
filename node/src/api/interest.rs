//! What a subscription or a responder wants, and the checking of it.

use std::time::Duration;

use rootcast_engine::{
    self as engine, Pattern, Role, SubscribeOptions, Topic, TopicError,
    custom_filters::{EditError, FilterDefinition, NamedParameters},
};
use serde::Serialize;

use super::filter::Edit;
use crate::{
    Content, Error, Settings, Value,
    custom::{EncodedParameters, Registry, encode},
    runtime::state::TopicNamespace,
};

const MAX_CLIENT_BYTES: usize = 256;

/// Which messages are wanted, and how: patterns, a filter, and options.
///
/// With no filter, all that matches the patterns passes. The `pass_` methods make one, and a
/// message passes if any one of them accepts it: each further call widens it. To narrow it, write
/// `and` in a constraint. Nothing is checked until it is used.
///
/// ```
/// use rootcast::{Content, Event, Interest, Node};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::Error> {
/// let node = Node::builder().listen("127.0.0.1:0").start().await?;
/// let mut hot = node.subscribe(Interest::new("plant/**").pass_if("body.temp > 30")).await?;
///
/// node.publish("plant/1", r#"{"temp": 20}"#).await?;
/// node.publish("plant/2", r#"{"temp": 40}"#).await?;
///
/// let Some(Event::Message(message)) = hot.next().await else { panic!("no message") };
/// assert_eq!(message.topic(), "plant/2");
/// # node.shutdown().await
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "an interest does nothing until it is subscribed with"]
pub struct Interest {
    patterns: Vec<String>,
    filter: Edit,
    custom: Option<(String, EncodedParameters)>,
    trigger: Option<(String, EncodedParameters)>,
    since: Duration,
    queue: Option<String>,
    never_slows: bool,
    client: Option<String>,
}

/// What an [`Interest`] is used for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InterestPurpose {
    Subscribe { session: u64 },
    Respond,
}

/// An [`Interest`] that has been checked.
pub(crate) struct CheckedInterest {
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) definition: FilterDefinition<Content>,
    pub(crate) options: SubscribeOptions,
    pub(crate) client: Option<String>,
}

impl Interest {
    /// All messages on a topic or a pattern.
    pub fn new(pattern: impl AsRef<str>) -> Self {
        Self::any_of([pattern])
    }

    /// All messages on any of these, each once, and each publisher's in order across topics.
    pub fn any_of(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            patterns: patterns.into_iter().map(|text| text.as_ref().to_owned()).collect(),
            filter: Edit::new(),
            custom: None,
            trigger: None,
            since: Duration::ZERO,
            queue: None,
            never_slows: false,
            client: None,
        }
    }

    /// Passes messages that satisfy this constraint, such as `headers.region == "eu"`.
    #[doc(alias = "filter")]
    pub fn pass_if(self, constraint: impl Into<String>) -> Self {
        Self { filter: self.filter.add_constraint(constraint), ..self }
    }

    /// Passes messages that have one of these values in `field`, such as `subject` or `body.id`.
    /// The set may be empty or large, and [changed later](Edit::add_values) without being sent
    /// again.
    pub fn pass_values(
        self,
        field: &str,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        Self { filter: self.filter.add_values(field, values), ..self }
    }

    /// Passes messages about or for `subject`, by adding it to the values of `subject` and
    /// `target`.
    pub fn pass_about(self, subject: &str) -> Self {
        self.pass_values("subject", [subject]).pass_addressed_to(subject)
    }

    /// Passes messages for `target`, by adding it to the values of `target`.
    pub fn pass_addressed_to(self, target: &str) -> Self {
        self.pass_values("target", [target])
    }

    /// The topics or patterns that the filter cares about. On other topics, it is applied only to
    /// [universal](crate::Content::universal) messages.
    pub fn topics(self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { filter: self.filter.set_topics(patterns), ..self }
    }

    /// Filters by the [`CustomFilter`](crate::CustomFilter) that this node has registered as `name`,
    /// in place of constraints, values and topics.
    pub fn custom_filter(self, name: &str, parameters: &impl Serialize) -> Self {
        Self { custom: Some((name.into(), encode(parameters))), ..self }
    }

    /// Has each publisher that has registered a [`Trigger`](crate::Trigger) as `name` run it on
    /// what passes the filter. Not for queue groups or responders.
    pub fn trigger(self, name: &str, parameters: &impl Serialize) -> Self {
        Self { trigger: Some((name.into(), encode(parameters))), ..self }
    }

    /// Begins with what was published up to this long ago, as far as its publishers still retain
    /// it. Not for queue groups or responders.
    pub fn since(self, age: Duration) -> Self {
        Self { since: age, ..self }
    }

    /// Never holds a publisher back, however slowly it is read. When its queue is full it is left
    /// behind. It catches up from what is still retained as it reads on, and gets a
    /// [`Gap`](crate::Gap) for the rest. Not for queue groups or responders.
    ///
    /// What is published while it is behind has an incomplete receipt.
    pub fn never_slow(self) -> Self {
        Self { never_slows: true, ..self }
    }

    /// Joins a queue group, whose name has 1 to 256 bytes: each message or request goes to one of
    /// the group. A subscriber must [confirm](crate::Message::confirm) each message.
    ///
    /// After a subscriber has gone, the messages that it wanted wait at their publishers for the
    /// group's next subscriber, for up to the retention age. Requests do not wait.
    pub fn queue(self, group: &str) -> Self {
        Self { queue: Some(group.into()), ..self }
    }

    /// Says whom the subscription serves, for a node that subscribes on behalf of others. The text
    /// shows in lists of [subscribers](crate::Node::subscribers), cut to 256 bytes.
    pub fn client(self, text: &str) -> Self {
        Self { client: Some(text[..text.floor_char_boundary(MAX_CLIENT_BYTES)].into()), ..self }
    }

    /// Checks it as a node with these settings would on subscribing, without a node. Whether a custom
    /// filter is registered, and the size of the filter, are left for the node.
    pub fn check(&self, settings: &Settings) -> Result<(), Error> {
        let purpose = InterestPurpose::Subscribe { session: 0 };
        self.clone().validate(purpose, TopicNamespace::Ordinary, &settings.0, None).map(drop)
    }

    pub(crate) fn validate(
        self,
        purpose: InterestPurpose,
        namespace: TopicNamespace,
        settings: &engine::Settings,
        registry: Option<&Registry>,
    ) -> Result<CheckedInterest, Error> {
        let parse = |text: &String| match namespace {
            TopicNamespace::Ordinary => settings.pattern(text),
            TopicNamespace::Reserved => Ok(Pattern::new(Topic::reserved(text)?.as_str())?),
        };
        if namespace == TopicNamespace::Reserved && self.patterns.len() != 1 {
            return Err(Error::bad_topic(TopicError::NotReserved));
        }
        let patterns: Result<Vec<_>, _> = self.patterns.iter().map(parse).collect();
        let patterns = patterns.map_err(Error::bad_topic)?;
        if patterns.is_empty() {
            return Err(Error::BadTopic { reason: "a subscription needs a pattern".into() });
        }
        let role = self.role(purpose)?;
        let session = match purpose {
            InterestPurpose::Subscribe { session } => session,
            InterestPurpose::Respond => 0,
        };
        let named = |given: Option<(String, EncodedParameters)>| {
            let named = given
                .map(|(name, bytes)| bytes.map(|parameters| NamedParameters { name, parameters }));
            named.transpose().map_err(Error::bad_interest)
        };
        let custom = match named(self.custom)? {
            Some(_) if !self.filter.0.is_empty() => {
                return Err(Error::bad_edit(EditError::BesideCustomFilter));
            }
            Some(custom) => registry.map(|registry| registry.build_filter(&custom)).transpose()?,
            None => None,
        };
        let definition =
            FilterDefinition::new(custom, named(self.trigger)?, session, self.filter.0, settings)
                .map_err(Error::bad_edit)?;
        let (predicates, since, never_slows) =
            (definition.predicates(), self.since, self.never_slows);
        let options = SubscribeOptions { predicates, role, since, session, never_slows };
        Ok(CheckedInterest { patterns, definition, options, client: self.client })
    }

    fn role(&self, purpose: InterestPurpose) -> Result<Role, Error> {
        let group = self.queue.as_deref();
        if group.is_some_and(|group| !(1..=Role::MAX_GROUP).contains(&group.len())) {
            let reason = format!("a queue group's name has 1 to {} bytes", Role::MAX_GROUP);
            return Err(Error::bad_interest(reason));
        }
        let role = match (purpose, group) {
            (InterestPurpose::Respond, _) => Role::Responder { group: group.map(Into::into) },
            (_, Some(group)) => Role::Worker { group: group.into() },
            (_, None) if self.trigger.is_some() => return Ok(Role::Watcher),
            (_, None) => return Ok(Role::Reader),
        };
        if self.never_slows {
            let reason = "`never_slow` is not for a queue group or a responder";
            return Err(Error::bad_interest(reason));
        }
        match self.trigger.is_some() || !self.since.is_zero() {
            true => Err(Error::bad_interest(
                "a queue group or a responder can have neither `since` nor a trigger",
            )),
            false => Ok(role),
        }
    }
}

impl From<&str> for Interest {
    fn from(pattern: &str) -> Self {
        Self::new(pattern)
    }
}

impl From<&String> for Interest {
    fn from(pattern: &String) -> Self {
        Self::new(pattern)
    }
}

impl From<String> for Interest {
    fn from(pattern: String) -> Self {
        Self::new(pattern)
    }
}
