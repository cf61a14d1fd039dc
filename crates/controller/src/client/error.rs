//! Why a request failed.

use http::StatusCode;

pub type ApiResult<T> = Result<T, ApiError>;

/// A request that failed. Its message never holds a request's or response's body, which may be a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// `None` if no response came.
    pub code: Option<StatusCode>,
    pub message: String,
}

impl ApiError {
    /// A failure without an HTTP status.
    pub fn other(message: impl ToString) -> Self {
        Self { code: None, message: message.to_string() }
    }

    pub fn ignore_not_found<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
        if result.as_ref().is_err_and(Self::is_not_found) { Ok(None) } else { result.map(Some) }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(StatusCode::NOT_FOUND)
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Some(StatusCode::CONFLICT)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(StatusCode::FORBIDDEN)
    }

    /// Whether the API server rejects the request itself, so that sending it again at once will not help.
    pub fn is_refusal(&self) -> bool {
        self.code.is_some_and(|code| matches!(code.as_u16(), 400 | 403 | 413 | 422))
            // etcd's refusal of a large object comes with a 500.
            || ["request is too large", "larger than max"].iter().any(|phrase| self.message.contains(phrase))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: StatusCode::from_u16(status.code).ok(), message: status.message },
            kube::Error::Service(ref error) if let Some(ours) = error.downcast_ref::<Self>() => ours.clone(),
            other => Self::other(format!("cannot reach the API server: {}", anyhow::Error::from(other).root_cause())),
        }
    }
}
