//! Finds AWS credentials and signs with them, both through `reqsign`. With none, requests go unsigned.
//!
//! `reqsign` is asynchronous, and leaves files, commands and requests to its caller. Here all three simply block.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use pollster::block_on;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, Profile, RequestSigner, SharedConfig};
use reqsign_core::{
    CommandExecute, CommandOutput, Context, FileRead, HttpSend, ProvideCredential, SignRequest, SigningCredential,
    StaticEnv,
};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use ureq::http::{Request, Response};

use super::client::Connections;
use super::fault::failure;
use crate::storage::settings::variable;
use crate::util::error::{Error, Result};

pub(super) struct Credentials {
    context: Context,
    provider: DefaultCredentialProvider,
    /// `None` if there are none, or none are to be used.
    current: Option<Mutex<Credential>>,
}

/// Whether an environment variable has one of these values, in any case.
pub(super) fn is_set_to(name: &str, values: &[&str]) -> bool {
    variable(name).is_some_and(|value| values.contains(&value.to_ascii_lowercase().as_str()))
}

impl Credentials {
    /// Also returns the profile, which has the region and perhaps an endpoint.
    pub(super) fn from_environment(connections: Arc<Connections>) -> Result<(Self, Profile)> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let envs = names.filter_map(|name| variable(&name).map(|value| (name, value))).collect();
        let context = Context::new()
            .with_env(StaticEnv { home_dir: dirs::home_dir(), envs })
            .with_file_read(ThisMachine)
            .with_command_execute(ThisMachine)
            .with_http_send(Sender(connections))
            .with_crypto(RustCryptoProvider);
        let profile = block_on(SharedConfig::new().load(&context)).map_err(unusable)?;

        // An instance's metadata address is asked only if the user says so.
        let provider = match is_set_to("AWS_EC2_METADATA_DISABLED", &["false"]) {
            true => DefaultCredentialProvider::builder().build(),
            false => DefaultCredentialProvider::builder().no_imds().build(),
        };
        let found = match is_set_to("AWS_NO_SIGN_REQUEST", &["yes", "true", "on", "1"]) {
            true => None,
            false => block_on(provider.provide_credential(&context)).map_err(unusable)?,
        };
        Ok((Self { context, provider, current: found.map(Mutex::new) }, profile))
    }

    pub(super) fn are_found(&self) -> bool {
        self.current.is_some()
    }

    /// Temporary credentials are renewed first if they are about to expire.
    pub(super) fn sign(&self, request: Request<()>, region: &str) -> Result<Request<()>> {
        let Some(current) = &self.current else { return Ok(request) };
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        if !current.is_valid()
            && let Some(renewed) = block_on(self.provider.provide_credential(&self.context)).map_err(unusable)?
        {
            *current = renewed;
        }
        let (mut head, ()) = request.into_parts();
        let signer = RequestSigner::new("s3", region);
        block_on(signer.sign_request(&self.context, &mut head, Some(&current), None)).map_err(unusable)?;
        Ok(Request::from_parts(head, ()))
    }
}

/// Only the kind is given, since the message can quote what a credential service or command has answered.
fn unusable(cause: reqsign_core::Error) -> Error {
    failure(format!("the AWS credentials or settings cannot be used: {}", cause.kind()))
        .help("check the AWS_* variables and ~/.aws, or log in again; AWS_NO_SIGN_REQUEST=yes reads a public bucket without them")
}

#[derive(Debug)]
struct ThisMachine;

impl FileRead for ThisMachine {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(crate::util::text::decode(&std::fs::read(path)?).into_owned().into())
    }
}

/// Runs the `credential_process` of a profile.
impl CommandExecute for ThisMachine {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> reqsign_core::Result<CommandOutput> {
        let output = std::process::Command::new(program).args(arguments).output()?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

#[derive(Debug)]
struct Sender(Arc<Connections>);

impl HttpSend for Sender {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let failed = |_| reqsign_core::Error::unexpected("a request for credentials failed");
        let (head, mut body) = self.0.send(request.map(Vec::from)).map_err(failed)?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec().map_err(failed)?.into()))
    }
}
