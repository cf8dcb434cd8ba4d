"""The one login, which the console and the review page share: sessions, roles, local users and OpenID Connect."""
