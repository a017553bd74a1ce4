"""The steps of a build. `suave_sitemap_django.build` takes them in order."""
