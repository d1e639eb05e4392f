"""What the application and each request carry."""

from aiohttp import web

from phalanx.access.door import Visit
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.web.caching import Answers

VIEWS = web.AppKey("views", DashboardViews)
"""Set only on a dashboard that has no login."""
ANSWERS = web.AppKey("answers", Answers)
LOG_LINK = web.AppKey("link", str)
"""The template of a link to a pod's output, or empty."""
VISIT = web.RequestKey("visit", Visit)
OWN_VIEWS = web.RequestKey("views", DashboardViews)
FORM_KEY = web.RequestKey("key", str)
"""These three are set for a visitor who has logged in."""
