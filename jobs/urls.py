from django.urls import path

from jobs.pages import alerts, calendars, job, job_list, pools, requests, retention, runs, upcoming
from jobs.pages.editor import views as editor

PAUSE, RESUME = {"paused": True}, {"paused": False}

# No group can be called "-".
urlpatterns = [
    path("jobs/", job_list.job_list, name="jobs"),
    path("jobs/-/new/", editor.create, name="new-job"),
    path("jobs/-/run/", job_list.run, name="run-jobs"),
    path("jobs/-/pause/", job_list.pause, PAUSE, name="pause-jobs"),
    path("jobs/-/resume/", job_list.pause, RESUME, name="resume-jobs"),
    path("jobs/-/delete/", job_list.delete, name="delete-jobs"),
    path("jobs/-/suggestions/", editor.suggestions, name="suggestions"),
    path("jobs/<group>/<name>/", job.job_page, name="job"),
    path("jobs/<group>/<name>/edit/", editor.edit, name="edit-job"),
    path("jobs/<group>/<name>/run/", requests.run_with_params, name="run-with-params"),
    path("jobs/<group>/<name>/backfill/", requests.backfill, name="backfill"),
    path("groups/pause/", job_list.pause_group, PAUSE, name="pause-group"),
    path("groups/resume/", job_list.pause_group, RESUME, name="resume-group"),
    path("triggers/new/", editor.add_trigger, name="add-trigger"),
    path("triggers/preview/<key>/", editor.preview, name="preview-trigger"),
    path("triggers/pause/", job.pause_trigger, PAUSE, name="pause-trigger"),
    path("triggers/resume/", job.pause_trigger, RESUME, name="resume-trigger"),
    path("runs/", runs.run_list, name="runs"),
    path("runs/export/", runs.export, name="export-runs"),
    path("runs/cancel/", runs.cancel, name="cancel-runs"),
    path("runs/retry/", runs.retry, name="retry-runs"),
    path("runs/<int:pk>/", runs.run_page, name="run"),
    path("upcoming/", upcoming.upcoming, name="upcoming"),
    path("calendars/", calendars.calendar_list, name="calendars"),
    path("calendars/new/", calendars.edit, name="new-calendar"),
    path("calendars/year/", calendars.year, name="calendar-year"),
    path("calendars/delete/", calendars.delete, name="delete-calendar"),
    path("calendars/<int:pk>/", calendars.edit, name="calendar"),
    path("alerts/", alerts.alert_list, name="alerts"),
    path("alerts/new/", alerts.edit_rule, name="new-alert"),
    path("alerts/delete/", alerts.delete_rule, name="delete-alert"),
    path("alerts/<int:pk>/", alerts.edit_rule, name="alert"),
    path("alerts/channels/new/", alerts.edit_channel, name="new-channel"),
    path("alerts/channels/test/", alerts.try_channel, name="try-channel"),
    path("alerts/channels/delete/", alerts.delete_channel, name="delete-channel"),
    path("alerts/channels/<int:pk>/", alerts.edit_channel, name="channel"),
    path("retention/", retention.retention, name="retention"),
    path("pools/", pools.pool_list, name="pools"),
    path("pools/delete/", pools.delete, name="delete-pool"),
]
