<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"
        xmlns:image="http://www.google.com/schemas/sitemap-image/1.1">
  {% for url in urlset %}
  <url>
    <loc>{{ url.location }}</loc>
    {% if url.lastmod %}<lastmod>{{ url.lastmod|date:"Y-m-d" }}</lastmod>{% endif %}
    {% for photo in url.item.photos.all %}
    <image:image>
      <image:loc>https://shop.test{{ photo.file.url }}</image:loc>
      <image:title>{{ photo.alt }}</image:title>
    </image:image>
    {% endfor %}
  </url>
  {% endfor %}
</urlset>
