//! `/log-level`, of this server or of an agent.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
};
use protocol::{
    LogLevel,
    link::{Answer, Question},
};

use crate::{
    app::App,
    error::{ApiError, Result},
};

type LevelBody = Result<Json<LogLevel>, JsonRejection>;
type Level = Result<Json<Option<LogLevel>>>;

fn wanted(body: LevelBody) -> Result<Option<LogLevel>> {
    body.map(|Json(level)| Some(level)).map_err(|rejection| ApiError::BadRequest(rejection.body_text()))
}

pub async fn current() -> Json<Option<LogLevel>> {
    Json(LogLevel::exchange(None))
}

pub async fn set(body: LevelBody) -> Level {
    Ok(Json(LogLevel::exchange(wanted(body)?)))
}

pub async fn of_agent(State(app): State<Arc<App>>, Path(agent): Path<String>) -> Level {
    exchange_with_agent(&app, &agent, None).await
}

pub async fn set_on_agent(State(app): State<Arc<App>>, Path(agent): Path<String>, body: LevelBody) -> Level {
    exchange_with_agent(&app, &agent, wanted(body)?).await
}

async fn exchange_with_agent(app: &App, agent: &str, wanted: Option<LogLevel>) -> Level {
    match app.agents.hub.ask(agent, Question::LogLevel(wanted)).await? {
        Answer::LogLevel(level) => Ok(Json(level)),
        _ => Err(ApiError::Unavailable(format!("agent {agent} did not understand the question"))),
    }
}
