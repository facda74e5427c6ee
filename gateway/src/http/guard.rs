//! Refuses requests from other sites' pages. A browser lets any page call a gateway on its machine or
//! network. A script's call shows in `Origin`; a link, an image or a frame in `Sec-Fetch-Site`; and
//! DNS rebinding in `Host`.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
};

use axum::{
    extract::{Request, State},
    http::{
        HeaderValue, Uri,
        header::{HOST, ORIGIN},
        uri::Authority,
    },
    middleware::Next,
    response::Response,
};
use rootcast_base::excerpt;

use super::{page, problem::Problem};
use crate::{Options, SetupError, lock};

/// The guard that is in force. A reload replaces it.
pub(crate) type CurrentGuard = Arc<Mutex<Arc<OriginGuard>>>;

#[derive(Debug)]
pub(crate) struct OriginGuard {
    /// The allowed origins, normalized as browsers send them.
    origins: Vec<HeaderValue>,
    /// `None` if any host name is accepted, since a token is no use to a page that does not know it.
    hosts: Option<Vec<String>>,
    is_loopback: bool,
    is_https: bool,
}

impl OriginGuard {
    pub fn new(
        address: &str,
        (is_loopback, is_https): (bool, bool),
        options: &Options,
    ) -> Result<Self, SetupError> {
        let origins = options.origins.iter().map(|text| {
            origin_of(text).ok_or_else(|| {
                SetupError::BadName(format!(
                    "{text:?} in gateway.origins is no origin, such as \"https://example.org\""
                ))
            })
        });
        let hosts = options.hosts.iter().map(|text| {
            host_of(text.trim()).ok_or_else(|| {
                SetupError::BadName(format!(
                    "{text:?} in gateway.hosts is no host name, such as \"example.org\""
                ))
            })
        });
        let mut hosts = hosts.collect::<Result<Vec<_>, _>>()?;
        hosts.extend(host_of(address).into_iter().chain(["localhost".into()]));
        Ok(Self {
            origins: origins.collect::<Result<_, _>>()?,
            hosts: options.tokens.is_empty().then_some(hosts),
            is_loopback,
            is_https,
        })
    }

    pub fn lists(&self, origin: &HeaderValue) -> bool {
        self.origins.contains(origin)
    }

    /// IP addresses pass, because they cannot be rebound, and behind NAT a gateway does not know its own.
    fn expects(&self, host: &str) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        let Some(name) = host_of(host) else { return false };
        let ip = name.trim_matches(['[', ']']).parse::<IpAddr>();
        hosts.contains(&name) || ip.is_ok_and(|ip| ip.is_loopback() || !self.is_loopback)
    }

    /// A proxy may have ended TLS, so a plain gateway's own page can have either scheme.
    fn is_own(&self, origin: &HeaderValue, host: &str) -> bool {
        let schemes = ["https"].into_iter().chain((!self.is_https).then_some("http"));
        schemes.filter_map(|scheme| origin_of(&format!("{scheme}://{host}"))).any(|it| it == origin)
    }
}

pub(crate) async fn check(
    State(guard): State<CurrentGuard>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let guard = lock(&guard).clone();
    // Browsers always send a host, and the probes of some load balancers do not.
    let host = request.headers().get(HOST).map(|host| host.to_str().unwrap_or_default());
    if let Some(host) = host.filter(|host| !guard.expects(host)) {
        return Err(Problem::forbidden(format_args!(
            "the host \"{}\" is not expected; list it in gateway.hosts, or use tokens",
            excerpt(host)
        )));
    }
    if let Some(origin) = request.headers().get(ORIGIN)
        && !guard.lists(origin)
        && !host.is_some_and(|host| guard.is_own(origin, host))
    {
        return Err(Problem::forbidden(format_args!(
            "the origin \"{}\" is foreign; list it in gateway.origins to allow it",
            excerpt(&String::from_utf8_lossy(origin.as_bytes()))
        )));
    }
    if is_foreign_without_origin(&request) && !is_public(request.uri().path()) {
        return Err(Problem::forbidden(
            "another site made this request without an `Origin` (see `Sec-Fetch-Site`); its pages \
             must use CORS, from an origin in gateway.origins",
        ));
    }
    Ok(next.run(request).await)
}

/// `same-site` is foreign too: it covers every other port of this host, and its sibling domains.
fn is_foreign_without_origin(request: &Request) -> bool {
    let site = request.headers().get("sec-fetch-site");
    site.is_some_and(|site| site == "cross-site" || site == "same-site")
        && !request.headers().contains_key(ORIGIN)
}

/// These files are the same at every gateway, so any site may link to them.
fn is_public(path: &str) -> bool {
    page::has(path) || path == "/v1/openapi.json"
}

fn host_of(authority: &str) -> Option<String> {
    let parsed = authority.parse::<Authority>().ok().filter(|_| !authority.contains(['@', '*']))?;
    Some(parsed.host().to_ascii_lowercase())
}

/// In lower case, with no final `/` and no default port.
fn origin_of(text: &str) -> Option<HeaderValue> {
    let uri = text.trim().to_ascii_lowercase().parse::<Uri>().ok()?;
    let (scheme, host) = (uri.scheme_str()?, host_of(uri.authority()?.as_str())?);
    let port = match (scheme, uri.port_u16()) {
        (_, None) | ("http", Some(80)) | ("https", Some(443)) => String::new(),
        (_, Some(port)) => format!(":{port}"),
    };
    let is_bare = uri.path() == "/" && uri.query().is_none();
    format!("{scheme}://{host}{port}").parse().ok().filter(|_| is_bare)
}
