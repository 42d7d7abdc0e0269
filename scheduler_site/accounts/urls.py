from django.contrib.auth.views import LogoutView
from django.urls import path

from scheduler_site.accounts import pages, single_sign_on

urlpatterns = [
    path("login/", pages.SignIn.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("oidc/", single_sign_on.start, name="single-sign-on"),
    path("oidc/callback/", single_sign_on.finish, name="single-sign-on-callback"),
    path("password/", pages.change_password, name="password"),
    path("users/", pages.user_list, name="users"),
    path("users/new/", pages.edit_user, name="new-user"),
    path("users/delete/", pages.delete_user, name="delete-user"),
    path("users/<int:pk>/", pages.edit_user, name="user"),
]
