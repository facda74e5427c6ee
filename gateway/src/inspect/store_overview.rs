//! `GET /v1/streams/overview`: stores, streams and one stream's consumers, as the dashboard lists them.

use std::{cmp::Reverse, sync::Arc};

use axum::{Extension, Json, extract::State};
use rootcast_formats::{
    inspection::whole_millis,
    streams::{StoreJson, StreamJson},
};
use rootcast_stream::StreamInfo;
use serde::{Deserialize, Serialize};

use super::store_surveys::{Scope, StoreSurvey, StoreSurveys};
use crate::{Problem, Query, Rights, SessionContext};

/// Of the streams, and of the chosen one's consumers.
const MAX_ROWS: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OverviewQuery {
    search: Option<String>,
    stream: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct OverviewJson {
    /// `None` until the first answer has come.
    age_ms: Option<u64>,
    stores: Vec<StoreJson>,
    /// The stores whose streams are not known.
    unlisted: Vec<String>,
    streams: Vec<StreamRowJson>,
    stream_count: usize,
    chosen: Option<ChosenJson>,
}

/// A stream, with the sums over its consumers.
#[derive(Serialize)]
struct StreamRowJson {
    name: String,
    store: String,
    messages: u64,
    bytes: u64,
    consumers: usize,
    pending: u64,
    parked: u64,
}

#[derive(Serialize)]
struct ChosenJson {
    #[serde(flatten)]
    stream: StreamJson,
    consumer_count: usize,
}

pub(super) async fn describe(
    State(context): State<Arc<SessionContext>>,
    Extension(surveys): Extension<Arc<StoreSurveys>>,
    rights: Rights,
    Query(query): Query<OverviewQuery>,
) -> Result<Json<OverviewJson>, Problem> {
    rights.may_inspect()?;
    rights.may_see_stores()?;
    let survey = surveys.get(&context, &rights, Scope::Cluster).await?;
    Ok(Json(survey.map(|survey| OverviewJson::new(&survey, query)).unwrap_or_default()))
}

impl OverviewJson {
    fn new(survey: &StoreSurvey, OverviewQuery { search, stream }: OverviewQuery) -> Self {
        let search = search.unwrap_or_default().to_lowercase();
        let is_found = |stream: &&StreamInfo| {
            let mut texts = [&stream.name].into_iter().chain(&stream.config.patterns);
            texts.any(|text| text.to_lowercase().contains(&search))
        };
        let mut streams = Vec::from_iter(survey.streams().filter(is_found).map(StreamRowJson::new));
        let stream_count = streams.len();
        // Those that need an operator are never the ones that are cut.
        streams.sort_by_key(|row| Reverse((row.parked, row.pending, row.bytes)));
        streams.truncate(MAX_ROWS);
        let unlisted = survey.stores().filter(|store| survey.streams_of(store).is_none());
        Self {
            age_ms: Some(whole_millis(survey.age())),
            stores: survey.stores().map(Into::into).collect(),
            unlisted: unlisted.map(|store| store.name.clone()).collect(),
            streams,
            stream_count,
            chosen: survey
                .streams()
                .find(|it| Some(&it.name) == stream.as_ref())
                .map(ChosenJson::new),
        }
    }
}

impl StreamRowJson {
    fn new(stream: &StreamInfo) -> Self {
        Self {
            name: stream.name.clone(),
            store: stream.store.clone(),
            messages: stream.messages,
            bytes: stream.bytes,
            consumers: stream.consumers.len(),
            pending: stream.consumers.iter().map(|it| it.pending).sum(),
            parked: stream.consumers.iter().map(|it| it.parked).sum(),
        }
    }
}

impl ChosenJson {
    fn new(stream: &StreamInfo) -> Self {
        let (mut stream, consumer_count) = (stream.clone(), stream.consumers.len());
        stream.consumers.sort_by_key(|it| Reverse((it.parked, it.pending)));
        stream.consumers.truncate(MAX_ROWS);
        Self { stream: stream.into(), consumer_count }
    }
}
