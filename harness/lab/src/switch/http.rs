//! HTTP APIs.

use base64::Engine;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Uri;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use super::channel::{too_large, too_slow, unreachable};
use super::tls::{self, Tls};
use rocecheck_devices::switch::{Access, MAX_REPLY};
use rocecheck_devices::switch::{Failure, parse_json};

/// The credentials of basic authentication.
pub(super) fn login(user: Option<&str>, password: Option<&str>) -> String {
    let pair = format!("{}:{}", user.unwrap_or_default(), password.unwrap_or_default());
    base64::engine::general_purpose::STANDARD.encode(pair)
}

pub(super) struct Http {
    agent: Agent,
    base: String,
    authorization: String,
    too_slow: String,
}

impl Http {
    pub fn new(access: &Access, uri: &Uri, login: &str) -> Result<Self, String> {
        // The password goes to the host that the user named: to no proxy, and after no redirect.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(access.timeout))
            .build();
        let connector = ().chain(TcpConnector::default()).chain(Tls::new(access)?);
        // People paste the API's own address as often as the switch's.
        let url = uri.to_string();
        let base = ["/command-api", "/ins", "/nvue_v1"]
            .iter()
            .fold(url.trim_end_matches('/'), |url, api| url.strip_suffix(api).unwrap_or(url));
        Ok(Self {
            agent: Agent::with_parts(config, connector, DefaultResolver::default()),
            base: base.into(),
            authorization: format!("Basic {login}"),
            too_slow: too_slow(access),
        })
    }

    /// Gets `path`, or posts a body of some content type to it.
    pub fn send(&self, path: &str, body: Option<(&str, &str)>, secrets: &[String]) -> Result<Value, Failure> {
        let url = format!("{}{path}", self.base);
        let sent = match body {
            None => self.agent.get(url).header("Authorization", &self.authorization).call(),
            Some((kind, body)) => self
                .agent
                .post(url)
                .header("Authorization", &self.authorization)
                .content_type(kind)
                .send(body),
        };
        let fatal = |error| Failure::Fatal(self.explain(&error, secrets));
        let mut response = sent.map_err(fatal)?;
        let status = response.status();
        let bytes = response.body_mut().with_config().limit(MAX_REPLY as u64).read_to_vec().map_err(fatal)?;
        match (status.as_u16(), parse_json(&bytes)) {
            (401, _) => Err(Failure::Fatal("it refused the login; check `user` and the password".into())),
            (300..=399, _) => Err(Failure::Fatal(
                "it redirects elsewhere, and the password does not follow; write the final address as `url`"
                    .into(),
            )),
            (200..=299, reply) => reply,
            // NX-API sends its JSON-RPC errors with a status of 400 or 500.
            (_, Ok(reply)) if reply.get("jsonrpc").is_some() => Ok(reply),
            _ => Err(Failure::Refused(format!("HTTP status {status}"))),
        }
    }

    fn explain(&self, error: &ureq::Error, secrets: &[String]) -> String {
        match error {
            ureq::Error::Timeout(_) => self.too_slow.clone(),
            ureq::Error::BodyExceedsLimit(_) => too_large(),
            ureq::Error::Io(error) => tls::explain(error).unwrap_or_else(|| unreachable(error, secrets)),
            error => unreachable(error, secrets),
        }
    }
}
