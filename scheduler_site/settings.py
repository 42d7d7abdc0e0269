"""Django's settings. Loading them needs neither a database nor a key."""

import os
import warnings
from pathlib import Path

from cluster.database.private import PrivateDatabase
from cluster.database.url import database_settings
from jobs import secret_settings
from jobs.tracing import variables as otel_variables
from scheduler_site.accounts.provider import configured_provider
from scheduler_site.configuration import amqp_variables, environment

TICKWELL_HOME = environment.home()
HEARTBEAT_SECONDS, LEASE_SECONDS = environment.heartbeat_and_lease()

DEBUG = environment.switch("TICKWELL_DEBUG")
SECRET_KEY = environment.secret_key()
SECRET_KEY_FALLBACKS = [key for key in [secret_settings.read("TICKWELL_OLD_SECRET_KEY")] if key]
DENIED_NETWORKS = environment.denied_networks()
PUBLIC_URL = os.environ.get("TICKWELL_PUBLIC_URL", "").rstrip("/")  # For alerts and webhooks.
AMQP = amqp_variables.read()
METRICS_JOBS = environment.count("TICKWELL_METRICS_JOBS", 1000, most=10_000)
TRACING = otel_variables.read()
ALLOWED_HOSTS = environment.names("TICKWELL_ALLOWED_HOSTS") or ["*"]
PROBE_PATHS = ("/healthz", "/readyz", "/metrics")  # These go round the proxy, to any address.

if environment.switch("TICKWELL_BEHIND_HTTPS_PROXY"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = [f"^{path[1:]}$" for path in PROBE_PATHS]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = environment.switch("TICKWELL_HSTS_ALL")

DATABASES = {
    "default": database_settings(environment.database_url() or PrivateDatabase(TICKWELL_HOME).url)
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Of two commands or templates with one name, the earlier app's wins.
INSTALLED_APPS = [
    "scheduler_site",
    "cluster",
    "jobs",
    "django_htmx",
    "django_q",
    # This one leaves the admin modules to the URLs, so that other commands start sooner.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIGRATION_MODULES = {"django_q": None}  # There is one history, Run, so it gets no tables.

Q_CLUSTER = {
    "name": "tickwell",
    "broker_class": "cluster.runner.python_workers.task_channel.TaskChannel",
    "scheduler": False,
    "recycle": 0,
    "daemonize_workers": False,
    "log_level": "WARNING",
}
# It fears redelivery of a task with no timeout, and this broker never delivers one twice.
warnings.filterwarnings("ignore", "Retry and timeout are misconfigured", module="django_q")

COMMAND_TRANSPORT = "scheduler_site.management.local.Local"  # For `call_command`.

ROOT_URLCONF = "scheduler_site.urls"
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "jobs.pages.middleware.content_security_policy",
    "jobs.api.errors.errors_as_json",
    "scheduler_site.web.limits.refuse_large_requests",
    "jobs.pages.middleware.refuse_nul",
    "jobs.pages.middleware.viewers_zone",
    "scheduler_site.web.repeats.act_once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "scheduler_site.web.hosts.HostCheckMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "scheduler_site.accounts.middleware.SignInRequiredMiddleware",
    "scheduler_site.accounts.throttle.ThrottleMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

DATA_UPLOAD_MAX_MEMORY_SIZE = None  # scheduler_site.limits decides, by the address.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000  # A job can have 100 triggers, of up to 40 fields each.
DATA_UPLOAD_MAX_NUMBER_FILES = 500  # A folder of job files. Each may take a file descriptor.

AUTHENTICATION_BACKENDS = ["scheduler_site.accounts.throttle.ThrottledBackend"]
OIDC_PROVIDER = configured_provider()
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "/"
CSRF_FAILURE_VIEW = "jobs.pages.errors.expired_form"
# Cookies ignore ports, so the usual name would clash with other Django sites on this host.
SESSION_COOKIE_NAME = "tickwell_session"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

# A wheel has the templates and static files inside this package, and a checkout beside it.
_package = Path(__file__).parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

_template_loaders = [
    "scheduler_site.web.templates.UnindentingLoader",
    "django.template.loaders.app_directories.Loader",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "OPTIONS": {
            "loaders": [("django.template.loaders.cached.Loader", _template_loaders)],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["jobs.templatetags.components", "jobs.templatetags.times"],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True  # Served from where they are, with no collectstatic.

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"
INHERITED_TZ = os.environ.get("TZ")  # For child processes: Django is about to overwrite it.

_log_level = environment.choice("TICKWELL_LOG_LEVEL", "info", "debug", "warning", "error").upper()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"()": "cluster.monitoring.logs.TextFormatter"},
        "json": {"()": "cluster.monitoring.logs.JsonFormatter"},
    },
    "filters": {"refused_host": {"()": "cluster.monitoring.logs.RefusedHost"}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": environment.choice("TICKWELL_LOG_FORMAT", "text", "json"),
        },
        "nowhere": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"level": "WARNING"},
        "django.request": {"level": "ERROR"},  # Not a line for every 404.
        "django.security.DisallowedHost": {"filters": ["refused_host"]},
        "scheduler_site": {"level": _log_level},
        "cluster": {"level": _log_level},
        "jobs": {"level": _log_level},
        # These quote a channel's address. The notifier logs what they say, without it.
        # Apprise reveals why a mail failed only at the level DEBUG.
        "apprise": {"handlers": ["nowhere"], "propagate": False, "level": "DEBUG"},
        "urllib3": {"level": "ERROR"},
    },
}
