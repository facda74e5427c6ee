//! Every route, and what is done to every request and every answer.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    http::{
        HeaderValue, Method, StatusCode, Uri,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::{from_fn, from_fn_with_state, map_request, map_response},
    response::Response,
    routing::{get, post},
};
use rootcast_base::excerpt;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::{
    Options, Problem, SessionContext, calls,
    events::{self, EventStreams},
    http::{
        admission, auth, body,
        guard::{self, CurrentGuard},
        page, sse,
    },
    inspect::{self, PeerHistory},
    lock,
    shutdown::Shutdown,
    socket,
    spaces::{self, Spaces},
    streams,
};

const OPENAPI: &str = include_str!("../openapi.json");

/// The routes that depend on the command.
#[derive(Default)]
pub struct Routes {
    /// `/v1/demo` and what is under it. Only the demo has them.
    pub demo: Option<Router<Arc<SessionContext>>>,
}

/// What the routes keep between requests. Each route is given only its own part, and the context.
pub(crate) struct RouteState {
    pub context: Arc<SessionContext>,
    pub history: Arc<PeerHistory>,
    pub spaces: Arc<Spaces>,
    streams: Arc<EventStreams>,
}

impl RouteState {
    pub fn new(options: Options) -> Self {
        let shutdown = Shutdown::default();
        let streams = Arc::new(EventStreams::new(options.limits, shutdown.clone()));
        // Weak, because each stream's session holds the context.
        let weak = Arc::downgrade(&streams);
        let evict = move || weak.upgrade().is_some_and(|streams| streams.forget_oldest_dropped());
        let context = Arc::new(SessionContext::new(options, shutdown, evict));
        let spaces = Arc::new(Spaces::new(context.clone()));
        Self { context, history: Arc::default(), spaces, streams }
    }
}

pub(crate) fn all(state: &RouteState, guard: CurrentGuard, more: Routes) -> Router {
    let origins = guard.clone();
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(move |origin, _| lock(&origins).lists(origin)))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([calls::RESPONDER]);
    let no_demo = || Router::new().route("/v1/demo", get(Json(())));
    let work = Router::new()
        .route("/v1/publish", post(calls::publish))
        .route("/v1/request", post(calls::request))
        .route("/v1/subscribe", get(events::subscribe).layer(Extension(state.streams.clone())))
        .route("/v1/ws", get(socket::upgrade))
        .merge(streams::routes())
        .merge(spaces::routes().with_state(state.spaces.clone()))
        .route_layer(from_fn_with_state(state.context.clone(), auth::end_if_revoked))
        .route_layer(from_fn_with_state(state.context.shutdown.clone(), admission::track_request));
    Router::new()
        .route("/", get(page::index))
        .route("/page/{name}", get(page::file))
        .route("/v1/openapi.json", get(([(CONTENT_TYPE, "application/json")], OPENAPI)))
        .merge(work)
        .merge(inspect::routes(state.history.clone()))
        .merge(more.demo.unwrap_or_else(no_demo))
        .fallback(async |uri: Uri| {
            let path = excerpt(uri.path());
            Problem::not_found(format_args!("no route {path}; see /v1/openapi.json"))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            let why = format!("{} does not take {}", excerpt(uri.path()), excerpt(method.as_str()));
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", why)
        })
        // Within CORS, so that the pages of allowed origins can read these refusals too.
        .layer(from_fn(admission::refuse_over_limit))
        .layer(from_fn(sse::invite_retry))
        .layer(cors)
        .layer(from_fn_with_state(guard, guard::check))
        .layer(map_request(body::discard_on_drop))
        .layer(map_response(add_security_headers))
        .with_state(state.context.clone())
}

/// No answer is cached, framed, or taken for another type than it names, whatever a payload holds.
async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, "default-src 'self'; frame-ancestors 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
