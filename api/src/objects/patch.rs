//! The media types of a PATCH, and the edit that each stands for.

use axum::extract::Request;
use json_patch::Patch;
use serde_json::Value;

use super::edit::Edit;
use crate::{
    error::{ApiError, Result},
    http::body,
    kinds::Kind,
};

const MAX_PATCH_OPERATIONS: usize = 1000;

pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

pub async fn read(request: Request, kind: &Kind) -> Result<Edit> {
    let media_type = body::media_type(&request);
    let body = body::read(request).await?;
    match media_type.as_str() {
        MERGE_PATCH => Ok(Edit::Merge(Value::Object(body::json(&body)?))),
        STRATEGIC_PATCH if kind.group.is_built_into_kubernetes => {
            Ok(Edit::Strategic(Value::Object(body::json(&body)?)))
        }
        APPLY_PATCH => Ok(Edit::Apply(body::yaml(&body)?)),
        JSON_PATCH => match body::json::<Patch>(&body)? {
            patch if patch.len() <= MAX_PATCH_OPERATIONS => Ok(Edit::Operations(patch)),
            _ => Err(ApiError::BadRequest(format!("a patch may have {MAX_PATCH_OPERATIONS} operations"))),
        },
        _ => Err(ApiError::UnsupportedMediaType {
            given: media_type,
            wanted: "application/merge-patch+json (kubectl patch --type=merge), application/json-patch+json \
                     or application/apply-patch+yaml",
        }),
    }
}
